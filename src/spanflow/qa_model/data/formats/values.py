"""Parsing single values, which a spreadsheet or a data frame may have spelt in its own way."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_NOT_SCALAR = (list, tuple, dict, bytes)
_BLANK_WORDS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_TRUE_WORDS = {"true", "t", "yes", "y", "x", "1", "1.0"}
_FALSE_WORDS = {"false", "f", "no", "n", "0", "0.0"}
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,.'\s](?=\d{3}(?![\de]))")
_LONGEST_PRINTED_COLLECTION = 1_000_000  # Python's parser takes hundreds of bytes for each item
# A quoted string or a number, then the gap before the next item if only spaces separate the two; or else what NumPy
# prints around an array. A quote that never closes takes the rest of the text, which keeps the time linear.
_PRINTED_PIECE = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\d++)(?P<gap>\s++(?=['"\d-]))?|array(?=\()|,\s*+dtype=[^)]*+""",
    re.DOTALL,
)


class ShownNumber(str):
    """A number or a date as a workbook's cell shows it, such as "$1,500"."""

    plain: str  # the same without its format, such as "1500"


def is_scalar(value: Any) -> bool:
    return not isinstance(value, _NOT_SCALAR)


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def parse_text(value: Any, field_name: str) -> str:
    """A single value as text, or "" if it is missing. `field_name` is for the error."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how a data frame leaves a cell blank
        return ""
    if not is_scalar(value):
        raise ValueError(f"the {field_name} is not text")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def parse_flag(value: Any, field_name: str) -> bool | None:
    """True or false, or None if it is blank."""
    if value is None or isinstance(value, bool):
        return value
    word = parse_text(value, field_name).strip().lower()
    if word in _BLANK_WORDS:
        return None
    if word in _TRUE_WORDS or word in _FALSE_WORDS:
        return word in _TRUE_WORDS
    raise ValueError(f"the {field_name} is neither true nor false")


def parse_offset(value: Any) -> int | None:
    """A character offset, however it is spelt ("1,200", "1200.0"). None if it is blank or cannot be read."""
    if value is None or type(value) is int:  # and not a bool
        return value
    with suppress(ValueError):
        word = parse_text(value, "offset").strip().lower()
        number = float(_THOUSANDS_SEPARATOR.sub("", word).replace(",", "."))
        if number.is_integer():
            return int(number)
    return None


def parse_collection(value: Any) -> Any:
    """Parse a list, a tuple or a dict that JSON, Python or NumPy printed into a cell. Other values are left."""
    if not isinstance(value, str) or not value.startswith(("[", "{", "(")) or len(value) > _LONGEST_PRINTED_COLLECTION:
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value, parse_float=str)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about backslashes in the user's text
        parsed = ast.literal_eval(_PRINTED_PIECE.sub(_as_python, value))
        if isinstance(parsed, list | tuple | dict):
            return parsed
    return value


def _as_python(piece: re.Match[str]) -> str:
    """Drop NumPy's wrapping, and put a comma between two items. NumPy prints none, and Python would join strings."""
    item = piece["item"] or ""
    return f"{item}," if piece["gap"] else item
