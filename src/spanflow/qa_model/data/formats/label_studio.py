"""Label Studio's JSON and JSON-MIN exports. Spans are known by their shape, since each project names its controls."""

from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, by_role, folded
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row

_NO_ANSWER_CHOICES = {"unanswerable", "impossible", "noanswer"}


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"start", "end", "labels"}


def _holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_span, value))


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) or any(map(_holds_spans, record.values()))


def _marked(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The spans of every submitted annotation: empty if one says that there is no answer, None if none says."""
    results = [one["result"] for one in task.get("annotations") or () if not one.get("was_cancelled")]
    values = [region.get("value", {}) for result in results for region in result]
    choices = {folded(choice) for value in values for choice in value.get("choices", ())}
    return list(filter(_is_span, values)) or ([] if [] in results or choices & _NO_ANSWER_CHOICES else None)


def task_row(place: str, task: dict[str, Any], columns: Columns) -> Row:
    full = isinstance(task.get("data"), dict)
    controls = [] if full else [name for name, value in task.items() if _holds_spans(value)]
    data = task["data"] if full else {name: value for name, value in task.items() if name not in controls}
    fields: dict[str, Any] = {"id": task.get("id"), **by_role(data, columns)}
    try:
        spans = _marked(task) if full else [span for name in controls for span in task[name]]
        answers = spans and [{"text": fields["context"][span["start"] : span["end"]]} | span for span in spans]
    except (AttributeError, KeyError, TypeError):
        return Row(place, problem="it is not shaped like a Label Studio task with spans of text")
    # What was annotated replaces any answer that the task was imported with.
    return to_row(place, fields | {"answer": answers, "impossible": None})
