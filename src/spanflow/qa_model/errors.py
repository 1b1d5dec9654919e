"""The one error for a mistake that the user can put right."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]+")


def redact(text: str) -> str:
    """Drop the parts of any URL in `text` that can hold a credential."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", text))


class SpanflowError(ValueError):
    """Its message names the cause, and is all that the command line prints."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class UnavailableError(SpanflowError):
    """A server or a worker is down, so the same call may work later."""
