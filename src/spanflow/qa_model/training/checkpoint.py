"""All that a run needs to go on as if never stopped, in one file that is replaced whole."""

import logging
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from spanflow.qa_model.files import atomic_write

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    path: Path
    after_save: Callable[[], None] = field(default=lambda: None)

    def save(self, state: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.path) as draft, draft.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch buries a full disk under an error of its own
                raise error.__context__ or error from None
        self.after_save()

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            log.warning("The checkpoint is damaged, so training starts again.")
            return None


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and SIGINT in the list, and deliver the first on the way out, once a checkpoint is safe."""
    caught: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as SIGINT is under `&`
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in heeded}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
