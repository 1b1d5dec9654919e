"""Reading Label Studio's exports.

In the full JSON export, a task has its `data` and a list of `annotations`. In JSON-MIN, one flat record has both the
data and a field for each labelling control. Each project names its own controls, so spans are known by their shape.
"""

import re
from collections.abc import Iterable
from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, by_role, folded
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row

_NO_ANSWER_CHOICES = {"unanswerable", "impossible", "noanswer"}
_LINE_END = r"(?:\r\n|[\r\n])"


def is_task(record: dict[str, Any]) -> bool:
    """Whether the record comes from either of Label Studio's exports."""
    marked_unanswerable = "annotation_id" in record and _says_no_answer(record.values())
    return _is_full_export(record) or marked_unanswerable or any(map(_holds_spans, record.values()))


def task_row(place: str, task: dict[str, Any], columns: Columns) -> Row:
    """The task as a Row. Its annotations replace any answer that it was imported with."""
    if _is_full_export(task):
        data = task["data"]
    else:
        data = {name: value for name, value in task.items() if not _holds_spans(value)}
    fields: dict[str, Any] = {"id": task.get("id"), **by_role(data, columns)}
    try:
        spans = _full_export_spans(task) if _is_full_export(task) else _json_min_spans(task)
        answers = None
        if spans is not None:
            answers = [_span_to_answer(span, fields["context"]) for span in spans]
    except (AttributeError, KeyError, TypeError):
        return Row(place, problem="it is not shaped like a Label Studio task with spans of text")
    return to_row(place, fields | {"answer": answers, "impossible": None})


def _full_export_spans(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The spans of every submitted annotation: [] if the question is unanswerable, and None if it is unlabelled.

    An annotation says that there is no answer by a choice such as "No answer", or by being submitted empty.
    """
    values = []
    has_empty_annotation = False
    for annotation in task.get("annotations") or ():
        if annotation.get("was_cancelled"):
            continue
        if annotation["result"] == []:
            has_empty_annotation = True
        values += [region.get("value", {}) for region in annotation["result"]]

    chose_no_answer = any(_says_no_answer(value.get("choices", ())) for value in values)
    spans = [value for value in values if _is_span(value)]
    if spans or has_empty_annotation or chose_no_answer:
        return spans
    return None


def _json_min_spans(task: dict[str, Any]) -> list[dict[str, Any]]:
    spans = []
    for value in task.values():
        if _holds_spans(value):
            spans += value
    return spans


def _span_to_answer(span: dict[str, Any], context: str) -> dict[str, Any]:
    """The span's text and offset.

    Label Studio's offsets drift after an emoji, so the span's own text is preferred. That text spells each line end as
    a backslash and an n, which are changed back here.
    """
    text = span.get("text", context[span["start"] : span["end"]])
    if text not in context:
        pattern = _LINE_END.join(re.escape(line) for line in text.split("\\n"))
        match = re.search(pattern, context)
        if match:
            text = match[0]
    return {"text": text, "start": span["start"]}


def _is_full_export(task: dict[str, Any]) -> bool:
    return isinstance(task.get("data"), dict)


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"start", "end", "labels"}


def _holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_span, value))


def _says_no_answer(values: Iterable[Any]) -> bool:
    return any(isinstance(value, str) and folded(value) in _NO_ANSWER_CHOICES for value in values)
