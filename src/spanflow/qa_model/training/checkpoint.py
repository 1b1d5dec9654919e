"""Saving and loading training checkpoints, and delaying SIGTERM and SIGINT until one is saved."""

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
    """The one file from which a run resumes. Each save replaces it atomically, and then calls `after_save`."""

    path: Path
    after_save: Callable[[], None] = field(default=lambda: None)

    def save(self, state: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.path) as tmp, tmp.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch hides the OSError of a full disk behind an error of its own
                raise error.__context__ or error from None
        self.after_save()

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, or None if the file is missing or damaged."""
        if not self.path.exists():
            return None
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            log.warning("The checkpoint is damaged, so training starts again.")
            return None


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect SIGTERM and SIGINT in the yielded list, and deliver the first of them when the block ends.

    The block can watch the list, and save a checkpoint before it leaves.
    """
    caught: list[int] = []
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) != signal.SIG_IGN:  # a shell's background job ignores SIGINT, and still should
                previous_handlers[number] = signal.signal(number, lambda received, _: caught.append(received))
    try:
        yield caught
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
