"""Saying now and then how far a long reading has come."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)
_SECONDS_BETWEEN = 15
T = TypeVar("T")


def counted(stage: str, questions: Iterable[T], total: int) -> Iterator[T]:
    said_at = time.monotonic()
    for done, each in enumerate(questions):
        yield each
        if time.monotonic() - said_at > _SECONDS_BETWEEN:
            log.info("%s: %s of %s questions.", stage, f"{done + 1:,}", f"{total:,}")
            said_at = time.monotonic()
