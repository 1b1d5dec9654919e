"""The terminal. Log lines and the progress bar share one console on stderr, so that neither tears the other."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from spanflow.qa_model.errors import for_terminal


class PlainConsole(Console):
    """A console for text from users' files, none of which it takes for markup or passes on as control codes."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(for_terminal(text), **options)


stderr = PlainConsole(stderr=True, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints log lines above the progress bar: warnings in yellow, and the rest dimmed."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "dim")


_CONSOLE_HANDLER = _ConsoleHandler()


def _as_one_plain_line(record: logging.LogRecord) -> bool:
    """Make the record one line with no control codes, as it may go on to a Prefect worker's terminal."""
    record.msg = for_terminal(record.getMessage()).replace("\n", " ")
    record.args = None
    return True


@contextmanager
def muted(logger_name: str) -> Iterator[None]:
    """Silence a logger inside the block. At INFO, httpx logs each URL whole, credentials and all."""
    logger = logging.getLogger(logger_name)

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


@contextmanager
def showing_logs(handler: logging.Handler = _CONSOLE_HANDLER) -> Iterator[None]:
    """Inside, spanflow's log lines go to `handler` too, and not to the root logger, which would repeat them."""
    logger = logging.getLogger("spanflow")
    previous_level = logger.level
    previous_propagate = logger.propagate
    previous_handlers = logger.handlers
    logger.setLevel(logging.INFO)
    logger.propagate = False
    handler.addFilter(_as_one_plain_line)
    if handler not in logger.handlers:
        logger.handlers = [*logger.handlers, handler]
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
        logger.handlers = previous_handlers
