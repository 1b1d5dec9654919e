"""Errors that the user can put right, with credentials and control codes kept out of their messages."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

_HOST_AND_PORT = re.compile(r"[^:@]*(:\d+)?|\[.*\](:\d+)?")
_SCHEMES_WITH_AT_IN_PATHS = ("http", "https", "hf", "s3", "gs", "file")
# For URLs inside a library's own message, where nothing says for sure where each one ends.
_LOGIN_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_TEXT = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]+")
_SPACING_CODES = re.compile(r"[\r\v\f\x85]")
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")  # a surrogate is a stray byte of a name
_FEWEST_FREE_BYTES = 1_000_000  # with fewer, a disk counts as full
_FULL_DISK_MESSAGES = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")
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


def for_terminal(text: str) -> str:
    """The text with its control codes written out, as in `\\x1b`, so that no terminal obeys them."""
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], _SPACING_CODES.sub(" ", text))


def is_disk_full(error: BaseException) -> bool:
    """Each library has its own class for a full disk, so this goes by the message."""
    return any(message in str(error) for message in _FULL_DISK_MESSAGES)


class SpanflowError(ValueError):
    """An error that the user can put right. The command line prints only its message, which names the cause.

    If the message is about an `address`, pass that too, so that its credentials are removed whatever they contain.
    """

    def __init__(self, message: str, address: str | None = None) -> None:
        super().__init__(for_terminal(redact(message, address)))


class UnavailableError(SpanflowError):
    """A server or a worker is down, so the same call may work later."""


def is_full(folder: Path) -> bool:
    return _free_bytes(folder) < _FEWEST_FREE_BYTES


def require_room(folder: Path) -> None:
    """Raise SpanflowError if the folder's disk is full."""
    if is_full(folder):
        raise _full_disk_error(folder) from None


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Inside, a full disk is a SpanflowError. It names `folder`, or the temporary folder if that has less room."""
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            raise _full_disk_error(min(folder, Path(tempfile.gettempdir()), key=_free_bytes)) from None
        raise


def _full_disk_error(folder: Path) -> SpanflowError:
    return SpanflowError(
        f"The disk that holds {folder} is full. Make room (see `spanflow cache --help`) and run again: "
        "finished stages and the last checkpoint are kept."
    )


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
