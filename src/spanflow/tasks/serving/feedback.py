"""Turning the body of a request to /feedback into labels, which pass the same check as those in any file."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError, model_validator

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.feedback import CONFIRMED, CORRECTED, VERDICT
from spanflow.qa_model.data.questions import Question
from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.serving.label_store import LabelStore
from spanflow.tasks.serving.limits import Refusal
from spanflow.tasks.serving.log_files import timestamp
from spanflow.tasks.serving.request_log import RequestLog

Spans = list[tuple[str, int | None]]  # the text of each part of an answer, and its offset if that is known


class Feedback(BaseModel):
    """What a caller says of an answer. It names a logged record, or brings a question and a context of its own."""

    model_config = ConfigDict(strict=True, extra="forbid")

    request_id: str | None = None
    row: NonNegativeInt | None = None
    question: str | None = None
    context: str | None = None
    correct: bool | None = None
    answer: str | list[str] | None = None  # empty if there is none; a list has the parts of one answer
    start: NonNegativeInt | None = None
    passage: NonNegativeInt | None = None

    @classmethod
    def parse(cls, body: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            first = error.errors()[0]
            field = f"{first['loc'][0]!r}: " if first["loc"] else ""
            cause = first["msg"].removeprefix("Value error, ")
            raise SpanflowError(f"The feedback cannot be read: {field}{cause}.") from None

    @property
    def verdict(self) -> str:
        return CONFIRMED if self.correct else CORRECTED

    @property
    def spans(self) -> Spans:
        if isinstance(self.answer, list):
            return [(text, None) for text in self.answer]
        return [(self.answer, self.start)] if self.answer else []

    @model_validator(mode="after")
    def _says_enough(self) -> Self:
        if (self.answer is None) != bool(self.correct):
            raise ValueError('give either "correct": true, or the right "answer" ("" if there is none)')
        if any(not text.strip() for text, _ in self.spans):
            raise ValueError('the answer is blank (to say that there is none, give "")')
        if self.request_id is None and (self.question is None or self.context is None):
            raise ValueError("give a request_id, or else a question and a context")
        if self.correct and (self.question, self.context, self.start, self.passage) != (None,) * 4:
            raise ValueError("to confirm an answer, give only its request_id and row")
        return self


class _Passage(NamedTuple):
    """A passage that the answer may be in. An excerpt of a document has its file, and its offset there."""

    text: str
    file: str | None = None
    offset: int = 0


def take_feedback(feedback: Feedback, requests: RequestLog, labels: LabelStore) -> list[dict[str, Any]]:
    """Check it and store it, in place of earlier feedback on the same question and passages. Return its labels.

    An answer makes one label, on the first passage that holds it. To say that there is none makes one for each passage.
    """
    entry = _logged_entry(feedback, requests) if feedback.request_id is not None else {}
    question = entry["question"] if feedback.question is None else feedback.question
    if feedback.context is None:
        passages = _logged_passages(entry)
        candidates = _candidates(feedback, passages, served=entry["served_passage"])
    else:
        passages = candidates = [_Passage(feedback.context)]

    checked = _checked(question, candidates, _served_spans(entry) if feedback.correct else feedback.spans)
    answered = [(passage, label) for passage, label in checked if label.answers]
    about = {VERDICT: feedback.verdict, "request_id": feedback.request_id, "labelled_at": timestamp()}
    records = []
    for passage, label in answered[:1] or checked:
        source = {"document_id": passage.file} if passage.file else {}
        records.append(_as_record(question, passage.text, _spans_of(label)) | source | about)
    replaced = passages if answered else candidates
    labels.replace(question, [passage.text for passage in replaced], records)
    return records


def _logged_entry(feedback: Feedback, requests: RequestLog) -> dict[str, Any]:
    entry = requests.find(feedback.request_id or "", feedback.row or 0)
    if entry is None:
        raise Refusal(
            404, "The log has no answer with this request_id and row. If it is old, send its question and context."
        )
    if feedback.row is None and entry["served_records"] > 1:
        raise SpanflowError(f"That request had {entry['served_records']:,} records. Give the row, counting from 0.")
    return entry


def _logged_passages(entry: dict[str, Any]) -> list[_Passage]:
    texts = [entry["context"]] if isinstance(entry["context"], str) else entry["context"]
    excerpts = entry.get("served_excerpts", [()] * len(texts))
    return [_Passage(text, *excerpt) for text, excerpt in zip(texts, excerpts)]


def _candidates(feedback: Feedback, passages: list[_Passage], served: int) -> list[_Passage]:
    """The passages that the feedback may be about, the likeliest first."""
    if feedback.passage is None:
        return list(dict.fromkeys([passages[served], *passages]))
    if feedback.passage >= len(passages):
        raise SpanflowError(f"There is no passage {feedback.passage}: the record had {len(passages)}, counting from 0.")
    return [passages[feedback.passage]]


def _served_spans(entry: dict[str, Any]) -> Spans:
    if "served_parts" in entry:
        return [(part["text"], part["at"]) for part in entry["served_parts"]]
    return [(entry["served_answer"], entry["served_start"])] if entry["served_answer"] else []


def _spans_of(label: Question) -> Spans:
    if label.parts and label.part_starts:
        return list(zip(label.parts[0], label.part_starts))
    return [(text, label.start) for text in label.answers]


def _as_record(question: str, context: str, spans: Spans) -> dict[str, Any]:
    """A label as a file has it. A list under "answers" would be alternatives, so parts are written as spans.

    They have no tag, since it might not be the one that marks answers in the team's own files.
    """
    record: dict[str, Any] = {"question": question, "context": context}
    if len(spans) < 2:
        return record | {"answers": [{"text": text, "answer_start": start} for text, start in spans]}
    parts: list[dict[str, Any]] = []
    for text, start in spans:
        end = None if start is None else start + len(text)
        parts.append({"text": text, "start": start, "end": end, "labels": []})
    return record | {"spans": parts}


def _checked(question: str, passages: list[_Passage], spans: Spans) -> list[tuple[_Passage, Question]]:
    """The passages on which the label passes the check, each with the label as repaired. Raises if there are none."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        for index, passage in enumerate(passages):
            shifted = [(text, start and max(start - passage.offset, 0)) for text, start in spans]
            print(json.dumps({"id": index} | _as_record(question, passage.text, shifted)), file=file, flush=True)
        result = check([("the feedback", Path(file.name))])
    if not result.kept:
        raise SpanflowError(f"The feedback was not kept: {result.rejected[0].reason}.")
    return [(passages[int(label.id)], label) for label in result.kept.questions]
