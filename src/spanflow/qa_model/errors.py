"""Errors that the user can put right, with credentials kept out of their messages."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]+")


def redact(text: str) -> str:
    """Drop the parts of any URL in `text` that can hold a credential."""
    text = _USER_AND_PASSWORD.sub("", text)
    return _QUERY.sub(r"\1", text)


class SpanflowError(ValueError):
    """An error that the user can put right. The command line prints only its message, which names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class UnavailableError(SpanflowError):
    """A server or a worker is down, so the same call may work later."""
