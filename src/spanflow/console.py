"""The one console on stderr, which log lines and the progress bar share so that neither tears the other."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "dim")


_LINES = _Lines()


@contextmanager
def showing_logs(handler: logging.Handler = _LINES) -> Iterator[None]:
    """Inside, spanflow's lines go to `handler` too, and no longer to the root logger, which would repeat them."""
    logger = logging.getLogger("spanflow")
    level, propagate, handlers = logger.level, logger.propagate, logger.handlers
    logger.setLevel(logging.INFO)
    logger.propagate, logger.handlers = False, list(dict.fromkeys([*handlers, handler]))
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.propagate, logger.handlers = propagate, handlers
