"""Parsing one question's raw values into a Row. Every format ends here, so a value means the same in all of them."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from spanflow.qa_model.data.formats.rows import Label, NumberId, Row

_BLANK_WORDS = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}  # as an offset or a flag, never as an answer
_TRUE_WORDS = {"true", "t", "yes", "y", "x", "1", "1.0"}
_FALSE_WORDS = {"false", "f", "no", "n", "0", "0.0"}
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,.'\s](?=\d{3}(?![\de]))")
_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=\w+)?\)", re.DOTALL)
# A quoted string or a number, then the gap before the next item if only spaces separate the two.
_LIST_ITEM = re.compile(r"""(?P<item>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d++)(?P<gap>\s++(?=['"\d-]))?""")


def to_row(place: str, fields: Mapping[str, Any]) -> Row:
    """Build a Row from values keyed by role. A value that cannot be parsed becomes the row's `problem`."""
    question_id = None
    question = ""
    others = fields.get("extras", {}).items()
    extras = {name: _parse_text(value, name) for name, value in others if not isinstance(value, list | dict | bytes)}
    try:
        question_id = _parse_id(fields.get("id"))
        question = _parse_text(fields.get("question"), "question")
        context = _parse_text(fields.get("context"), "passage").removesuffix(" ANSWERNOTFOUND")
        document = _parse_text(fields.get("document"), "document name").strip() or None
        answers: tuple[Label, ...] | None = ()
        if not _parse_flag(fields.get("impossible")) and fields.get("answer") != "ANSWERNOTFOUND":
            answers = _parse_labels(fields.get("answer"), fields.get("start"), context)
    except ValueError as error:
        passages = tuple(_as_list(fields.get("context")))
        if not question or not all(isinstance(passage, str) for passage in passages):
            passages = ()
        return Row(place, id=question_id, question=question, problem=str(error), passages=passages, extras=extras)
    return Row(place, question_id, question, context, answers, document, extras=extras)


def _parse_id(value: Any) -> str | None:
    if type(value) is int:  # and not a bool
        return NumberId(value)
    return _parse_text(value, "id").strip() or None


def _parse_text(value: Any, field_name: str) -> str:
    """A single value as text, or "" if it is missing. `field_name` is for the error."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"the {field_name} is not text")
    if value is None or value != value:  # NaN is how a data frame leaves a cell blank
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _parse_flag(value: Any) -> bool:
    word = _parse_text(value, "unanswerable flag").strip().lower()
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS or word in _BLANK_WORDS:
        return False
    raise ValueError("the unanswerable flag is neither true nor false")


def _parse_offset(value: Any) -> int | None:
    """A character offset, however a spreadsheet spelt it ("1,200", "1200.0"). None if it is blank or negative."""
    if type(value) is int and value >= 0:
        return value
    word = _parse_text(value, "answer's offset").strip().lower()
    if word in _BLANK_WORDS:
        return None
    with suppress(ValueError):
        number = float(_THOUSANDS_SEPARATOR.sub("", word).replace(",", "."))
        if number.is_integer():
            return int(number) if number >= 0 else None
    raise ValueError("the answer's offset is not a whole number")


def _parse_labels(answer: Any, start: Any, context: str) -> tuple[Label, ...] | None:
    """The labels in an answer field, which may hold text, a {"text", "answer_start"} mapping, or a list of either.

    An empty list means that the question is unanswerable, and gives (). A blank means unlabelled, and gives None.
    """
    if isinstance(answer, str) and answer not in context:
        answer = _parse_printed_collection(answer)
    if isinstance(answer, dict):
        answer, start = _text_and_start(answer)
    if not isinstance(answer, list) and not _parse_text(answer, "answer").strip():
        return None

    answers = _as_list(answer)
    starts = _as_list(_parse_printed_collection(start))[: len(answers)]
    labels = []
    for text, offset in zip_longest(answers, starts):
        if isinstance(text, dict):
            text, offset = _text_and_start(text)
        labels.append(Label(_parse_text(text, "answer"), _parse_offset(offset)))
    return tuple(labels)


def _text_and_start(answer: dict[str, Any]) -> tuple[Any, Any]:
    if "text" not in answer:
        raise ValueError("the answer has no 'text'")
    return answer["text"], answer.get("answer_start", answer.get("start"))


def _parse_printed_collection(value: Any) -> Any:
    """Parse a list or a dict that a data frame printed into a cell. Any other value is returned as it is."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    literal = _NUMPY_ARRAY.sub(r"\1", value)
    literal = _LIST_ITEM.sub(_add_missing_comma, literal)
    try:
        parsed = ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def _add_missing_comma(match: re.Match[str]) -> str:
    """Put a comma between two items. NumPy prints none, and Python would join two such strings into one."""
    if match["gap"]:
        return match["item"] + ","
    return match["item"]


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None:
        return []
    return [value]
