"""From a question's fields to its Row. Every format ends here, so a value means the same in all of them."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from spanflow.qa_model.data.formats.rows import Label, NumberId, Row

_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}  # as an offset or a flag, never as an answer
_YES, _NO = {"true", "t", "yes", "y", "x", "1", "1.0"}, {"false", "f", "no", "n", "0", "0.0"}
_THOUSANDS = re.compile(r"(?<=\d)[,.'\s](?=\d{3}(?![\de]))")
_NUMPY_ARRAY = re.compile(r"array\((\[.*?\])(?:,\s*dtype=\w+)?\)", re.DOTALL)
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d++)(\s++(?=['"\d-]))?""")


def to_row(place: str, fields: Mapping[str, Any]) -> Row:
    """`fields` is keyed by role."""
    identifier, question, given = None, "", fields.get("context")
    try:
        identifier = NumberId(own) if type(own := fields.get("id")) is int else _text(own, "id").strip() or None
        question = _text(fields.get("question"), "question")
        context = _text(given, "passage")
        document = _text(fields.get("document"), "document name").strip() or None
        answers = () if _flag(fields.get("impossible")) else _labels(fields.get("answer"), fields.get("start"), context)
    except ValueError as error:
        askable = question and all(isinstance(each, str) for each in _listed(given))
        return Row(place, identifier, question, problem=str(error), passages=tuple(_listed(given) if askable else ()))
    return Row(place, identifier, question, context, answers, document)


def _text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"the {what} is not text")
    if value is None or value != value:  # NaN is how a data frame leaves a cell blank
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flag(value: Any) -> bool:
    word = _text(value, "unanswerable flag").strip().lower()
    if word not in _YES and word not in _NO and word not in _NOTHING:
        raise ValueError("the unanswerable flag is neither true nor false")
    return word in _YES


def _offset(value: Any) -> int | None:
    if type(value) is int and value >= 0:
        return value
    word = _text(value, "answer's offset").strip().lower()
    if word in _NOTHING:
        return None
    with suppress(ValueError):
        if (number := float(_THOUSANDS.sub("", word).replace(",", "."))).is_integer():
            return int(number) if number >= 0 else None
    raise ValueError("the answer's offset is not a whole number")


def _unpacked(value: Any) -> Any:
    """The list or mapping that a data frame printed into a cell. Any other value is left alone."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        # NumPy prints no commas between its items, and Python would join such strings into one.
        literal = _ITEM.sub(lambda item: item[1] + "," * bool(item[2]), _NUMPY_ARRAY.sub(r"\1", value))
        try:
            parsed = ast.literal_eval(literal)
        except (ValueError, SyntaxError, TypeError, MemoryError):
            return value
        if isinstance(parsed, list | dict):
            return parsed
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text_and_start(answer: dict[str, Any]) -> tuple[Any, Any]:
    if "text" not in answer:
        raise ValueError("the answer has no 'text'")
    return answer["text"], answer.get("answer_start", answer.get("start"))


def _labels(answer: Any, start: Any, context: str) -> tuple[Label, ...] | None:
    """An empty list says that there is no answer. A blank says nothing."""
    if isinstance(answer, str) and answer not in context:
        answer = _unpacked(answer)
    if isinstance(answer, dict):
        answer, start = _text_and_start(answer)
    if not isinstance(answer, list) and not _text(answer, "answer").strip():
        return None
    answers = _listed(answer)
    starts = _listed(_unpacked(start))[: len(answers)]
    pairs = (_text_and_start(one) if isinstance(one, dict) else (one, at) for one, at in zip_longest(answers, starts))
    return tuple(Label(_text(text, "answer"), _offset(at)) for text, at in pairs)
