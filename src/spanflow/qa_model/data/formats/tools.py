"""The labels of Label Studio, Prodigy, doccano and MRQA, which lie outside a record's answer column.

A project names its own fields, so spans are known by their shape: a start, an end and a label.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from spanflow.qa_model.data.formats.answers import Answer, is_ground_truth, parse_label
from spanflow.qa_model.data.formats.columns import Conventions, folded
from spanflow.qa_model.data.formats.markers import marker_key
from spanflow.qa_model.data.formats.review import chosen_as
from spanflow.qa_model.data.formats.rows import SKIPPED, Annotation
from spanflow.qa_model.data.formats.values import as_list, parse_collection

_NO_ANSWER_CHOICES = {"unanswerable", "notanswerable", "impossible", "noanswer", "no-answer"}
_PRODIGY_VERDICTS = ("accept", "reject", "ignore")
_PRODIGY_FIELDS = {"spans", "_task_hash", "_input_hash"}
_OWN_SPAN_FIELDS = {"label", "labels", "spans", "annotations"}  # unlike "entities", these replace an imported answer
PRINTED_SPANS = ('[{"', "[{'", "[[")  # how a list of spans begins in a table's cell


def task_data(record: dict[str, Any]) -> dict[str, Any] | None:
    """The columns of a task in Label Studio's full export, with its annotations. None for any other record."""
    match record:
        case {"result": list(), "task": {"data": dict()} as task}:  # cloud storage has a file for each annotation
            return task_data(task | {"annotations": [record]})
        case {"data": dict(data)} if "annotations" in record or "completions" in record:
            annotations = record.get("annotations") or record.get("completions") or []
            task_id = {} if "id" in map(folded, data) else {"id": record.get("id")}
            return {**task_id, **data, "annotations": _LabelStudioAnnotations(as_list(annotations))}
    return None


def tool_annotations(
    record: Mapping[str, Any], roles: Mapping[str, str], context: str, conventions: Conventions
) -> list[Annotation] | None:
    """The annotations that a tool put in the record, which replace its answer column. None if no tool did."""
    try:
        if isinstance(record.get("annotations"), _LabelStudioAnnotations):
            return _label_studio_annotations(record, context, conventions)
        if record.get("answer") in _PRODIGY_VERDICTS and not _PRODIGY_FIELDS.isdisjoint(record):
            return _prodigy_annotations(record, context, conventions)
        return _flat_annotations(record, roles, context, conventions)
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its annotations are not shaped like spans of text") from None


def mrqa_answers(record: Mapping[str, Any], context: str) -> list[dict[str, Any]]:
    """Each of MRQA's detected answers at its first span, then the other accepted answers."""
    answers = []
    try:
        for detected in _as_list_of_dicts(record["detected_answers"]):
            spans = detected["char_spans"]
            if not isinstance(spans, list):
                spans = list(zip(spans["start"], spans["end"]))
            for start, last in spans[:1]:  # MRQA's spans include their last character
                in_passage = context[start : last + 1]
                text = detected.get("text", in_passage)
                answers.append({"text": in_passage if folded(text) == folded(in_passage) else text, "start": start})
        detected_texts = {answer["text"] for answer in answers}
        accepted_texts = dict.fromkeys(record.get("answers") or ())
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("it is not shaped like an MRQA question") from None
    return answers + [{"text": text} for text in accepted_texts if text not in detected_texts]


def _as_list_of_dicts(value: Any) -> list[dict[str, Any]]:
    """The Hugging Face hub turns a list of dicts into a dict of lists. This turns it back."""
    if isinstance(value, dict):
        return [dict(zip(value, items, strict=True)) for items in zip(*value.values())]
    return list(value)


class _LabelStudioAnnotations(list[Any]):
    """A task's `annotations`, told apart from a column of that name."""


def _label_studio_annotations(task: Mapping[str, Any], context: str, conventions: Conventions) -> list[Annotation]:
    """An annotation says that there is no answer by being empty, or by a choice such as "No answer".

    The tasks of `suggest` have that choice. There an empty annotation is a correction that was never marked.
    """
    submissions = []
    for annotation in task["annotations"]:
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            submissions.append(SKIPPED)
            continue
        spans = []
        choices = [choice for region in annotation["result"] for choice in region.get("value", {}).get("choices", ())]
        is_empty = annotation["result"] == [] and not chosen_as(task)
        says_no_answer = is_empty or _says_no_answer(choices, conventions)
        for region in annotation["result"]:
            value = region.get("value", {})
            if says_no_answer and region.get("origin") == "prediction":  # the choice overrules a model's suggestion
                continue
            if _is_span(value) and region.get("to_name") != "question":
                spans.append(_span(value))
            elif region.get("type") == "textarea" and region.get("from_name") == "answer":
                spans += map(Answer, as_list(value["text"]))
        if spans or says_no_answer:
            submissions.append(_marked(spans, annotation, context, conventions))
    return submissions


def _prodigy_annotations(task: Mapping[str, Any], context: str, conventions: Conventions) -> list[Annotation]:
    """An accepted task with no span has no answer, if it was one in which spans could be marked."""
    if task["answer"] != "accept":
        return [SKIPPED]
    if "spans" not in task and "tokens" not in task:
        return []
    spans = as_list(parse_collection(task.get("spans") or None))
    return [_marked(map(_span, spans), task, context, conventions)]


def _flat_annotations(
    record: Mapping[str, Any], roles: Mapping[str, str], context: str, conventions: Conventions
) -> list[Annotation] | None:
    """The spans in doccano's export, or in Label Studio's JSON-MIN or CSV, which have a record for each annotation.

    doccano gives every member every example, so a record with no span is unlabelled. Label Studio gives the id and
    the time of an annotation only if it was submitted.
    """
    has_answer = record.get(roles.get("answer", "")) not in (None, "")
    spans: list[Answer] = []
    for name, value in record.items():
        if isinstance(value, str) and value.startswith(PRINTED_SPANS) and name != roles.get("context"):
            value = parse_collection(value)
        if not isinstance(value, list) or not value or not _is_span(value[0]):
            continue
        is_label_studio = isinstance(value[0], dict) and "labels" in value[0]
        if is_label_studio or not has_answer or name in _OWN_SPAN_FIELDS or name == roles.get("answer"):
            spans += map(_span, value)

    if spans and chosen_as(record) and _says_no_answer(record.values(), conventions):
        raise ValueError(
            "it has both a marked answer and 'No answer' (export as JSON, which says which is the reviewer's)"
        )
    is_submitted = record.get("annotation_id") not in (None, "")
    is_empty = "lead_time" in record and not has_answer and not chosen_as(record)
    if spans or (is_submitted and (is_empty or _says_no_answer(record.values(), conventions))):
        return [_marked(spans, record, context, conventions)]
    return None


def _marked(spans: Iterable[Answer], record: Mapping[str, Any], context: str, conventions: Conventions) -> Annotation:
    """The spans that one annotator marked in `record`. With none, it says that there is no answer."""
    labels = tuple(filter(None, (parse_label(span, context, conventions) for span in spans)))
    if not all(label.text for label in labels):
        raise ValueError("one of its spans is blank")
    return Annotation(labels, ground_truth=is_ground_truth(record), is_one_answer=True)


def _is_span(value: Any) -> bool:
    match value:
        case [int(), int(), str()] | {"start_offset": _, "end_offset": _, "label": _}:
            return True
        case {"start": _, "end": _}:
            return "labels" in value or "label" in value or "startOffset" in value
    return False


def _span(span: Any) -> Answer:
    """The span's own text is kept if it has one, since Label Studio's offsets drift after an emoji."""
    match span:
        case [start, end, tag]:
            return Answer(None, start, end, (str(tag),))
        case {"startOffset": _}:
            raise ValueError(
                "it is a Label Studio HyperText or Paragraphs task, whose spans are not offsets in plain text "
                "(label the passages with the Text tag)"
            )
    tags = tuple(map(str, as_list(span.get("labels", span.get("label")))))
    start = span.get("start", span.get("start_offset"))
    end = span.get("end", span.get("end_offset"))
    return Answer(span.get("text"), start, end, tags)


def _says_no_answer(values: Iterable[Any], conventions: Conventions) -> bool:
    keys = (marker_key(value) for value in values if isinstance(value, str))
    return any(key in _NO_ANSWER_CHOICES or key in conventions.marker_keys for key in keys)
