"""Parsing one question's record into a Row. Every format ends here, so a value means the same in all of them."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.answers import Answer, exact_labels, is_ground_truth, listed_annotations
from spanflow.qa_model.data.formats.columns import Conventions, find_roles
from spanflow.qa_model.data.formats.markers import without_appended_marker
from spanflow.qa_model.data.formats.review import reviewed
from spanflow.qa_model.data.formats.rows import NO_ANSWER, NO_EXTRAS, Annotation, NumberId, Row
from spanflow.qa_model.data.formats.tools import PRINTED_SPANS, mrqa_answers, tool_annotations
from spanflow.qa_model.data.formats.values import is_scalar, parse_flag, parse_text

_LINK = re.compile(r"[a-z][a-z0-9+]{1,15}://\S++\Z|/data/(?:upload|local-files)/.*+\Z")


class Enclosing(NamedTuple):
    """What a question takes from the records that it lies inside, such as SQuAD's paragraph and article."""

    context: Any = None
    document: Any = None
    extras: dict[str, str] = NO_EXTRAS


def to_row(place: str, record: Mapping[str, Any], conventions: Conventions, enclosing: Enclosing) -> Row:
    """Build a question's Row. A value that cannot be parsed becomes the row's `problem`.

    Raises ShapeError if the record's names do not fit the roles.
    """
    roles = find_roles(tuple(record), conventions, enclosing.context is not None)
    extras = enclosing.extras
    has_other_columns = len(record) > len(roles)
    if has_other_columns or "document" in roles:
        extras = extras | extras_of(record, used={name for role, name in roles.items() if role != "document"})

    question_id = None
    question = ""
    passages: tuple[str, ...] = ()
    try:
        if "id" in roles:
            question_id = _parse_id(record[roles["id"]])
        text = parse_text(record[roles["question"]], "question")
        question = limits.require_length(text, "question", limits.QUESTION_CHARACTERS)
        context = record[roles["context"]] if "context" in roles else enclosing.context
        if isinstance(context, list) and all(isinstance(passage, str) for passage in context):
            passages = tuple(_passage(passage, conventions) for passage in context)
            raise ValueError("the passage is a list, and a labelled question has one passage")
        context = _passage(parse_text(context, "passage"), conventions)
        passages = (context,)
        document = record[roles["document"]] if "document" in roles else enclosing.document
        document = parse_text(document, "document name").strip() or None

        is_plain = not has_other_columns and "impossible" not in roles and "answer" in roles
        if is_plain and (labels := exact_labels(record[roles["answer"]], context)):
            annotations: tuple[Annotation, ...] = (Annotation(labels, len(labels)),)
        elif (from_tool := tool_annotations(record, roles, context, conventions)) is not None:
            annotations = tuple(from_tool)
            extras = {name: value for name, value in extras.items() if not value.startswith(PRINTED_SPANS)}
        else:
            annotations = _column_annotations(record, roles, context, conventions)
        annotations = annotations or reviewed(record, context, conventions)
    except ValueError as error:
        return Row(place, question_id, question, problem=str(error), passages=passages, extras=extras)
    return Row(place, question_id, question, context, annotations, document, None, (), extras)


def extras_of(record: Mapping[str, Any], used: Container[str]) -> dict[str, str]:
    """The record's single values as text, but for those named in `used`."""
    return {name: parse_text(value, name) for name, value in record.items() if name not in used and is_scalar(value)}


def _parse_id(value: Any) -> str | None:
    if type(value) is int:  # and not a bool
        return NumberId(value)
    return parse_text(value, "id").strip() or None


@lru_cache(maxsize=1)  # the questions of a paragraph then share one passage
def _passage(passage: str, conventions: Conventions) -> str:
    limits.require_length(passage, "passage", limits.PASSAGE_CHARACTERS)
    if _LINK.match(passage):
        raise ValueError("it holds a link to the passage, and not its text")
    return without_appended_marker(passage, conventions.markers)


def _column_annotations(
    record: Mapping[str, Any], roles: Mapping[str, str], context: str, conventions: Conventions
) -> tuple[Annotation, ...]:
    """The annotations in the record's columns for the answer, its offsets and its flags."""
    fields = {role: record[name] for role, name in roles.items()}
    is_impossible = parse_flag(fields.get("impossible"), "unanswerable flag")
    if is_impossible:
        annotations: tuple[Annotation, ...] = (NO_ANSWER,)
    else:
        text = mrqa_answers(record, context) if record.get("detected_answers") else fields.get("answer")
        given = Answer(text, fields.get("start"), fields.get("end"), (), record.get("answer_category"))
        annotations = listed_annotations(given, context, conventions, is_answerable=is_impossible is False)
    if is_ground_truth(record):
        return tuple(annotation._replace(ground_truth=True) for annotation in annotations)
    return annotations
