"""Saying now and then how far a long reading has come."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)
_SECONDS_BETWEEN = 15
T = TypeVar("T")


def log_progress(stage: str, batches: Iterable[list[T]], total: int) -> Iterator[list[T]]:
    """A batch of questions is done when the next is asked for."""
    done, said_at = 0, time.monotonic()
    for batch in batches:
        yield batch
        done += len(batch)
        if time.monotonic() - said_at > _SECONDS_BETWEEN:
            log.info("%s: %s of %s questions.", stage, f"{done:,}", f"{total:,}")
            said_at = time.monotonic()
