"""Label Studio's JSON and JSON-MIN exports. Spans are known by their shape, since each project names its controls."""

import re
from collections.abc import Iterable
from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, by_role, folded
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row

_NO_ANSWER_CHOICES = {"unanswerable", "impossible", "noanswer"}
_LINE_END = r"(?:\r\n|[\r\n])"


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"start", "end", "labels"}


def _holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_span, value))


def _says_no_answer(values: Iterable[Any]) -> bool:
    return any(isinstance(value, str) and folded(value) in _NO_ANSWER_CHOICES for value in values)


def is_task(record: dict[str, Any]) -> bool:
    declined = "annotation_id" in record and _says_no_answer(record.values())
    return isinstance(record.get("data"), dict) or declined or any(map(_holds_spans, record.values()))


def _answer(span: dict[str, Any], context: str) -> dict[str, Any]:
    """Its offsets drift after an emoji, so its own text counts. That spells each line end as a backslash and an n."""
    text = span.get("text", context[span["start"] : span["end"]])
    if text not in context and (found := re.search(_LINE_END.join(map(re.escape, text.split("\\n"))), context)):
        text = found[0]
    return {"text": text, "start": span["start"]}


def _marked(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The spans of every submitted annotation: empty if one says that there is no answer, None if none says."""
    results = [one["result"] for one in task.get("annotations") or () if not one.get("was_cancelled")]
    values = [region.get("value", {}) for result in results for region in result]
    declined = _says_no_answer(choice for value in values for choice in value.get("choices", ()))
    return list(filter(_is_span, values)) or ([] if [] in results or declined else None)


def task_row(place: str, task: dict[str, Any], columns: Columns) -> Row:
    full = isinstance(task.get("data"), dict)
    controls = [] if full else [name for name, value in task.items() if _holds_spans(value)]
    data = task["data"] if full else {name: value for name, value in task.items() if name not in controls}
    fields: dict[str, Any] = {"id": task.get("id"), **by_role(data, columns)}
    try:
        spans = _marked(task) if full else [span for name in controls for span in task[name]]
        answers = spans and [_answer(span, fields["context"]) for span in spans]
    except (AttributeError, KeyError, TypeError):
        return Row(place, problem="it is not shaped like a Label Studio task with spans of text")
    # What was annotated replaces any answer that the task was imported with.
    return to_row(place, fields | {"answer": answers, "impossible": None})
