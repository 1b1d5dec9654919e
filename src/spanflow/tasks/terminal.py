"""The one console on stderr, which log lines and the progress bar share so that neither tears the other."""

import logging

from rich.console import Console

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "dim")


_LINES = _Lines()


def show_logs() -> None:
    logger = logging.getLogger("spanflow")
    logger.setLevel(logging.INFO)
    logger.addHandler(_LINES)
    logger.propagate = False
