"""Checking every labelled answer against its passage.

Each question is either kept or rejected with a reason. An answer is repaired where possible.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from spanflow.qa_model.data.formats import Columns, Files, Label, Row
from spanflow.qa_model.data.locate import locate
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.data.votes import UNLABELLED_REQUEST, Settled, Vote, settle
from spanflow.qa_model.errors import SpanflowError

_HALF_A_CHARACTER = "it holds half of a Unicode surrogate pair"
_passage_has_surrogate = lru_cache(maxsize=4)(has_surrogate)  # a long passage is searched once, not for each question


class Origin(NamedTuple):
    """Where a kept question came from."""

    file: str
    place: str  # such as "row 7"
    document: str | None


class Issue(NamedTuple):
    """Something to tell the user about one question, such as why it was rejected or how it was repaired."""

    file: str
    place: str
    id: str | None
    reason: str


@dataclass
class CheckResult:
    """The questions that passed the check, and an issue for each that was repaired or rejected."""

    kept: QuestionSet = field(default_factory=lambda: QuestionSet([]))  # includes the repaired ones
    origins: list[Origin] = field(default_factory=list)  # one for each kept question
    repaired: list[Issue] = field(default_factory=list)
    rejected: list[Issue] = field(default_factory=list)
    skipped: list[Issue] = field(default_factory=list)  # by their annotators; these do not count as rejected
    votes: list[Sequence[Vote]] = field(default_factory=list)  # of each kept question that has more than one
    could_be_parts: list[int] = field(default_factory=list)  # the rows of the kept questions: see `Settled`

    def issue(self, row: int, reason: str) -> Issue:
        """Make an issue about the kept question with this row number."""
        origin = self.origins[row]
        return Issue(file=origin.file, place=origin.place, id=self.kept.questions[row].id, reason=reason)

    def counts(self) -> dict[str, int]:
        return {
            "passages": len(set(self.kept.contexts)),
            "questions": len(self.kept),
            "unanswerable": self.kept.answers.count([]),
            "in_several_parts": sum(bool(question.parts) for question in self.kept.questions),
            "repaired": len(self.repaired),
            "rejected": len(self.rejected),
        }

    def require(self, most_rejected: float, limit: str = "ingest.max_rejected") -> None:
        """Raise SpanflowError if no question was kept, or more than the share `most_rejected` was rejected.

        The message gives the commonest reason, and calls that share `limit`.
        """
        total = len(self.kept) + len(self.rejected)
        if self.kept and len(self.rejected) <= most_rejected * total:
            return
        if not self.rejected and all(issue.reason == UNLABELLED_REQUEST for issue in self.skipped):
            raise SpanflowError(
                f"The log has {len(self.skipped):,} served requests, and no feedback to learn from yet."
            )
        if not self.rejected:
            raise SpanflowError(f"All {len(self.skipped):,} questions were skipped, rejected or left unreviewed.")
        reason, count = Counter(issue.reason for issue in self.rejected).most_common(1)[0]
        first = next(issue for issue in self.rejected if issue.reason == reason)
        raise SpanflowError(
            f"{len(self.rejected):,} of {total:,} questions were rejected, {count:,} of them because {reason} "
            f"(first in {first.file}, {first.place}). `spanflow check` lists them. "
            f"The most that may be rejected is {limit}."
        )


def check(files: Files, columns: Columns | None = None, to_score: bool = False) -> CheckResult:
    """Read and check every question in the files.

    `to_score` is for a test set, where a question is kept even if its answer is not in the passage.
    """
    result = CheckResult()
    passage_optional = bool(columns and columns.get("passage_optional"))
    for settled in settle(files, columns):
        row = settled.row
        question, reason = _check_question(settled, to_score, passage_optional)
        if question:
            if settled.could_be_parts:
                result.could_be_parts.append(len(result.kept))
            result.kept.questions.append(question)
            result.origins.append(Origin(settled.file, row.place, row.document))
            if len(settled.votes) > 1:
                result.votes.append(settled.votes)
        if reason:
            issue = Issue(file=settled.file, place=printable(row.place), id=row.id and printable(row.id), reason=reason)
            if question:
                result.repaired.append(issue)
            elif settled.is_skipped:
                result.skipped.append(issue)
            else:
                result.rejected.append(issue)
    return result


def _check_question(settled: Settled, to_score: bool, passage_optional: bool) -> tuple[Question | None, str | None]:
    """Return (the question, its repair if any) for one that is kept, and (None, the reason) for one that is not."""
    row = settled.row
    error = settled.problem if settled.is_skipped else row_error(row, passage_optional) or settled.problem
    if error:
        return None, error

    if len(settled.labels) == 1:  # nearly every question has one span, which is right as it is
        text, start, _, later_parts = settled.labels[0]
        if start and not later_parts and row.context.startswith(text, start) and text == text.strip():
            return Question(row.id or row.place, row.context, row.question, [text], start, row.extras), None
    if any(has_surrogate(text) for label in settled.labels for text in label.texts):
        return None, _HALF_A_CHARACTER
    return _with_located_answers(row, settled.labels, to_score)


def _with_located_answers(row: Row, labels: Sequence[Label], to_score: bool) -> tuple[Question | None, str | None]:
    found = []  # each answer whose parts are all in the passage, as their spans
    not_found = []
    missing_parts = []
    for label in labels:
        spans = [locate(part.text, part.start, row.context) for part in label.parts]
        missing_parts += [text for text, span in zip(label.texts, spans) if not span]
        if all(spans):
            found.append(list(filter(None, spans)))
        else:
            not_found.append(label.texts)

    if not_found and not found and not to_score:
        if missing_parts[0].strip() in row.context:
            return None, "the answer is in the passage only as a part of a word"
        return None, "the answer is not in the passage"
    answers = [[row.context[span.start : span.end] for span in spans] for spans in found]
    answers += not_found  # other wordings of the answer still count when scoring
    starts = [span.start for spans in found[:1] for span in spans]
    first_parts = [texts[0] for texts in answers]
    question = Question(
        row.id or row.place, row.context, row.question, first_parts, next(iter(starts), None), row.extras
    )
    if any(label.later_parts for label in labels):
        question = question._replace(parts=answers, part_starts=starts)
    return question, next((span.repair for spans in found for span in spans if span.repair), None)


def passages_to_answer(row: Row, passage_optional: bool = False) -> tuple[tuple[str, ...], str | None]:
    """The row's passages, and why its question cannot be answered from them, if it cannot. Labels are ignored."""
    passages = row.passages or (row.context,)
    problem = None if row.passages else row.problem
    return passages, row_error(
        row._replace(context="".join(passages), document=None, problem=problem), passage_optional
    )


def row_error(row: Row, passage_optional: bool = False) -> str | None:
    """Why the row cannot be given to a model, whether or not its answers are right. None if it can."""
    if row.problem:
        return row.problem
    if not row.question or row.question.isspace():
        return "the question is empty or is not text"
    if (not row.context or row.context.isspace()) and not passage_optional:
        return "the passage is empty or is not text"
    texts = f"{row.question}{row.id or row.place}{row.document}"
    if row.extras:
        texts += "".join([*row.extras, *row.extras.values()])
    if has_surrogate(texts) or _passage_has_surrogate(row.context):
        return _HALF_A_CHARACTER
    return None


def printable(text: str) -> str:
    """The text with "?" for each lone surrogate, which cannot be printed or written to a file."""
    if has_surrogate(text):
        return text.encode(errors="replace").decode()
    return text
