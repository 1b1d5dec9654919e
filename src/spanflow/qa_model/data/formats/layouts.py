"""Finding the questions in a file's records, however they are nested.

An object with a question is a question's record. Any other object encloses those inside it, and passes its passage,
its title and its other columns down to them. That one rule reads SQuAD, MRQA, flat records and layouts of a team's own.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.columns import Conventions, candidates, missing_roles_error
from spanflow.qa_model.data.formats.fields import Enclosing, extras_of, to_row
from spanflow.qa_model.data.formats.rows import Records, Row, ShapeError
from spanflow.qa_model.data.formats.tools import task_data
from spanflow.qa_model.data.formats.values import as_list, is_scalar

_SQUAD_LISTS = ("paragraphs", "qas")  # these hold questions even if they are empty or broken
_WHOLE_RECORD = "record 1"


class _Unrecognised(Row):
    """Stands for something that is not a question's record at all."""


def rows_in(records: Records, conventions: Conventions) -> Iterator[Row]:
    """The rows of all the records, in order.

    What has no known shape becomes one row with a problem. If nothing has a known shape, this is the wrong file and
    ShapeError is raised.
    """
    found = chain.from_iterable(_walk(place, record, conventions, Enclosing(), depth=0) for place, record in records)
    leading = []
    for row in islice(found, limits.LEADING_BAD_RECORDS):
        leading.append(row)
        if not isinstance(row, _Unrecognised):
            return chain(leading, found)
    if leading:
        raise ShapeError(f"{leading[0].problem}, starting at {leading[0].place}")
    return iter(())


def _walk(place: str, node: Any, conventions: Conventions, enclosing: Enclosing, depth: int) -> Iterator[Row]:
    """Yield what is found in a record, or in a list of them."""
    try:
        if depth > limits.NESTING:
            raise ShapeError(f"it is nested deeper than the limit of {limits.NESTING} levels")
        if _is_question(node, conventions):
            yield to_row(place or _WHOLE_RECORD, _flattened(node, conventions), conventions, enclosing)
        elif isinstance(node, dict):
            yield from _walk_inside(place, node, conventions, enclosing, depth)
        elif isinstance(node, list) and (not place or not any(map(is_scalar, node[:1]))):
            for index, item in enumerate(node):
                yield from _walk(f"{place}[{index}]", item, conventions, enclosing, depth + 1)
        elif isinstance(node, ShapeError):
            raise node
        else:
            raise ShapeError("it is not an object with a question and a context")
    except ShapeError as error:
        yield _Unrecognised(place or _WHOLE_RECORD, problem=str(error))


def _walk_inside(
    place: str, node: dict[str, Any], conventions: Conventions, enclosing: Enclosing, depth: int
) -> Iterator[Row]:
    """Yield what is found in an object that is not itself a question's record."""
    names = [name for name in _SQUAD_LISTS if isinstance(node.get(name), list)]
    if not names:
        if isinstance(node.get("header"), dict) and len(node) == 1:  # MRQA's first line
            return
        names = [name for name, value in node.items() if _holds_questions(value, conventions, depth + 1)]
        rearranged = task_data(node) or _table_records(node, conventions) or _lifted(node, names, conventions)
        if rearranged:
            yield from _walk(place, rearranged, conventions, enclosing, depth + 1)
            return
        if not names and [] not in (node.get("data"), _value_of("question", node, conventions)):
            raise _no_question_error(node, conventions, enclosing)

    if names != ["data"]:  # what lies beside "data", such as a version, is about the file
        conventions = conventions.nested
        enclosing = _enclosed_by(node, names, conventions, enclosing)
    for name in names:
        inner_place = f"{place}.{name}" if place else name
        if isinstance(node[name], list):
            for index, item in enumerate(node[name]):
                yield from _walk(f"{inner_place}[{index}]", item, conventions, enclosing, depth + 2)
        else:
            yield from _walk(inner_place, node[name], conventions, enclosing, depth + 1)


def _value_of(role: str, node: dict[str, Any], conventions: Conventions, default: Any = None) -> Any:
    matches = candidates(tuple(node), conventions).get(role)
    return node[matches[0]] if matches else default


def _is_question(node: Any, conventions: Conventions) -> bool:
    """Whether this is one question's record. Its question may be an object, as in {"question": {"text": ...}}."""
    if not isinstance(node, dict) or "qas" in node:
        return False
    question = _value_of("question", node, conventions, default=())
    return is_scalar(question) or (isinstance(question, dict) and "text" in question)


def _holds_questions(value: Any, conventions: Conventions, depth: int) -> bool:
    """Whether there is a question's name anywhere in the value. Past the limit there may be, so it is reported."""
    if not isinstance(value, dict | list):
        return False
    if depth > limits.NESTING:
        return True
    if isinstance(value, dict):
        if "question" in candidates(tuple(value), conventions) or "qas" in value:
            return True
        value = value.values()
    return any(_holds_questions(item, conventions, depth + 1) for item in value)


def _lifted(node: dict[str, Any], inner_names: list[str], conventions: Conventions) -> dict[str, Any] | None:
    """One record, if the question's names are one level down, as in {"text": ..., "meta": {"question": ...}}."""
    if len(inner_names) != 1 or not _is_question(node[inner_names[0]], conventions):
        return None
    around = node.copy()
    inner = around.pop(inner_names[0])
    return around | inner


def _flattened(record: dict[str, Any], conventions: Conventions, prefix: str = "") -> dict[str, Any]:
    """The record with the values of its inner objects under names such as "meta.source". Its labels stay whole."""
    if not prefix and dict not in map(type, record.values()):
        return record
    labels = [*candidates(tuple(record), conventions).get("answer", ()), "detected_answers"]
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and name not in labels and prefix.count(".") < limits.NESTING:
            flat |= _flattened(value, conventions, prefix=f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def _enclosed_by(node: dict[str, Any], inner_names: list[str], conventions: Conventions, outer: Enclosing) -> Enclosing:
    """What the questions under `inner_names` take from this object, and from those around it."""
    own = _flattened({name: value for name, value in node.items() if name not in inner_names}, conventions)
    found = candidates(tuple(own), conventions)
    context = own[found["context"][0]] if "context" in found else None
    if context is None and "context" in found and outer.context is None and "qas" in inner_names:
        context = ""  # so that its questions are rejected for an empty passage, and not for a missing column
    document = own[found["document"][0]] if "document" in found else None
    extras = extras_of(own, used=set().union(*found.values())) if len(own) > len(found) else None
    return Enclosing(
        context=outer.context if context is None else context,
        document=outer.document if document is None else document,
        extras=outer.extras | extras if extras else outer.extras,
    )


def _table_records(node: dict[str, Any], conventions: Conventions) -> list[dict[str, Any]] | None:
    """The records of a table that is written by column, as pandas does, or None if the object is not one.

    A single value beside the columns, such as one passage for a list of questions, belongs to every record.
    """
    match node:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row)) for row in rows]
    questions = _value_of("question", node, conventions)
    if not isinstance(questions, dict | list) or "qas" in node:
        return None
    keys = list(questions) if isinstance(questions, dict) else range(len(questions))
    if not all(is_scalar(questions[key]) for key in keys):
        return None
    if len(keys) > 1 and _is_words(questions) and _is_words(_value_of("context", node, conventions, [])):
        raise ShapeError(
            "its question and passage are lists of words, a layout that is not read "
            "(join the words with spaces, and give the answer as text)"
        )

    records: list[dict[str, Any]] = [{} for _ in keys]
    used = {name for matches in candidates(tuple(node), conventions).values() for name in matches}
    for name, column in node.items():
        if isinstance(column, type(questions)) and len(column) == len(keys):
            for record, key in zip(records, keys):
                record[name] = column.get(key) if isinstance(column, dict) else column[key]
        elif is_scalar(column):
            for record in records:
                record[name] = column
        elif name in used:
            raise ShapeError(f"it lists several questions, but {name!r} does not have one value for each")
    return records


def _is_words(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, str) and " " not in item and len(item) < 100 for item in value
    )


def _no_question_error(node: dict[str, Any], conventions: Conventions, enclosing: Enclosing) -> ShapeError:
    """An error that lists the names in the object, and in the first item of each of its lists."""
    names: dict[str, None] = {}
    level = [node]
    for _ in range(limits.NESTING):
        names |= {name: None for item in level for name in item}
        firsts = [first for item in level for value in item.values() for first in as_list(value)[:1]]
        level = [first for first in firsts if isinstance(first, dict)][:1]
    found = candidates(tuple(names), conventions)
    has_passage = enclosing.context is not None or "context" in found
    return missing_roles_error(["question"] if has_passage else conventions.required_roles, names)
