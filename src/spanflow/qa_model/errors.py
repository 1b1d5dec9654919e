"""Errors that the user can put right, with credentials kept out of their messages."""

import re
from urllib.parse import quote, unquote

_HOST_AND_PORT = re.compile(r"[^:@]*(:\d+)?|\[.*\](:\d+)?")
_SCHEMES_WITH_AT_IN_PATHS = ("http", "https", "hf", "s3", "gs", "file")
# For URLs inside a library's own message, where nothing says for sure where each one ends.
_LOGIN_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_TEXT = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]+")
_MIN_SECRET_LENGTH = 4  # a shorter one would match ordinary words


def credentials_in(address: str) -> tuple[str, str]:
    """The login and the query of an address, either of which can hold a credential. Those it lacks are empty.

    People paste passwords without escaping them, so a login may hold the `/` or `?` that would end it in a strict URL.
    """
    scheme, separator, rest = address.partition("://")
    if not separator:
        return "", ""
    authority = re.split("[/?]", rest)[0]
    if scheme.lower() not in _SCHEMES_WITH_AT_IN_PATHS or not _HOST_AND_PORT.fullmatch(authority.rpartition("@")[2]):
        login = rest.rpartition("@")[0]
    else:
        login = authority.rpartition("@")[0]
    query = rest[len(login) :].partition("?")[2]
    return login, query


def has_credentials(address: str) -> bool:
    return any(credentials_in(address))


def redact(text: str, address: str | None = None) -> str:
    """Drop the login and the query of any URL in `text`. Those of a known `address` are found in any spelling."""
    if address:
        login, query = credentials_in(address)
        password = login.partition(":")[2]
        for secret, replacement in ((f"{login}@", ""), (f"?{query}", ""), (password, "***")):
            if len(secret) >= _MIN_SECRET_LENGTH:
                for spelling in (secret, unquote(secret), quote(secret, safe="%?&=:@/+'")):
                    text = text.replace(spelling, replacement)
    text = _LOGIN_IN_TEXT.sub("", text)
    return _QUERY_IN_TEXT.sub(r"\1", text)


class SpanflowError(ValueError):
    """An error that the user can put right. The command line prints only its message, which names the cause.

    If the message is about an `address`, pass that too, so that its credentials are removed whatever they contain.
    """

    def __init__(self, message: str, address: str | None = None) -> None:
        super().__init__(redact(message, address))


class UnavailableError(SpanflowError):
    """A server or a worker is down, so the same call may work later."""
