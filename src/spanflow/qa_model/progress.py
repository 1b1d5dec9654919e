"""Logging progress while a model answers many questions."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)
_LOG_INTERVAL_SECONDS = 15
T = TypeVar("T")


def log_progress(stage: str, batches: Iterable[list[T]], total: int) -> Iterator[list[T]]:
    """Yield the batches of questions unchanged, and log now and then how many of the `total` are done.

    A batch counts as done once the caller comes back for the next one.
    """
    done = 0
    last_logged = time.monotonic()
    for batch in batches:
        yield batch
        done += len(batch)
        if time.monotonic() - last_logged > _LOG_INTERVAL_SECONDS:
            log.info("%s: %s of %s questions.", stage, f"{done:,}", f"{total:,}")
            last_logged = time.monotonic()
