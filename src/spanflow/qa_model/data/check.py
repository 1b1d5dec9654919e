"""Checking every labelled answer against its passage.

Each question is either kept or rejected with a reason. An answer is repaired where possible, since exports often lose
its offset or change its characters.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from spanflow.qa_model.data.formats import Columns, Files, Row, read_rows
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.errors import SpanflowError

# The two kinds of repair.
MOVED = "the offset was moved to the nearest occurrence of the answer"
RESPELT = "the passage's own spelling of the answer was taken"

_UNLABELLED = "it has no answer and is not marked is_impossible (name an answer column with ingest.columns.answer)"
_TO_PLAIN_PUNCTUATION = str.maketrans({**dict.fromkeys('‘’‚`´′“”„«»"', "'"), **dict.fromkeys("‐‑‒–—―−", "-")})
_IGNORED_CATEGORIES = ("Mn", "Cf")  # Unicode's combining marks and invisible formatting characters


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


class AnswerSpan(NamedTuple):
    """The characters `start:end` of a passage where an answer was found."""

    start: int
    end: int
    repair: str | None = None  # MOVED or RESPELT, if the label was not right as given


@dataclass
class CheckResult:
    """The questions that passed the check, and an issue for each that was repaired or rejected."""

    kept: QuestionSet = field(default_factory=lambda: QuestionSet([]))  # includes the repaired ones
    origins: list[Origin] = field(default_factory=list)  # one for each kept question
    repaired: list[Issue] = field(default_factory=list)
    rejected: list[Issue] = field(default_factory=list)

    def issue(self, row: int, reason: str) -> Issue:
        """Make an issue about the kept question with this row number."""
        origin = self.origins[row]
        return Issue(file=origin.file, place=origin.place, id=self.kept.questions[row].id, reason=reason)

    def counts(self) -> dict[str, int]:
        return {
            "passages": len(set(self.kept.contexts)),
            "questions": len(self.kept),
            "unanswerable": self.kept.answers.count([]),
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
    for name, path in files:
        for row in _merged(read_rows(path, name, columns)):
            question, reason = _check_row(row, to_score)
            if question:
                result.kept.questions.append(question)
                result.origins.append(Origin(name, row.place, row.document))
            if reason:
                issue = Issue(file=name, place=row.place, id=row.id and printable(row.id), reason=reason)
                if question:
                    result.repaired.append(issue)
                else:
                    result.rejected.append(issue)
    return result


def _merged(rows: Iterable[Row]) -> Iterator[Row]:
    """One row for each question. It is unanswerable if most of its rows say so."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        is_labelled = row.answers is not None
        groups.setdefault((row.id, row.question, row.context) if is_labelled else row.place, []).append(row)
    for group in groups.values():
        if len(group) == 1:
            yield group[0]
        elif 2 * sum(not row.answers for row in group) > len(group):
            yield group[0]._replace(answers=())
        else:
            yield group[0]._replace(answers=tuple(label for row in group for label in row.answers or ()))


def _check_row(row: Row, to_score: bool) -> tuple[Question | None, str | None]:
    """Return (the question, its repair if any) for a row that is kept, and (None, the reason) for one that is not."""
    error = row_error(row)
    if error:
        return None, error
    if row.answers is None:
        return None, _UNLABELLED

    answers = []
    not_found = []
    start = None  # of the first answer that is found
    repair = None
    for label in row.answers:
        if not label.text.strip():
            continue
        span = locate(label.text, label.start, row.context)
        if span is None:
            not_found.append(label.text)
            continue
        answers.append(row.context[span.start : span.end])
        repair = repair or span.repair
        if start is None:
            start = span.start

    if answers or to_score:
        answers += not_found  # other wordings of the answer still count when scoring
    if row.answers and not answers:
        reason = "the answer is not in the passage" if not_found else "the answer is blank"
        return None, reason
    question = Question(row.id or row.place, row.context, row.question, answers, start, row.extras)
    return question, repair


def passages_to_answer(row: Row) -> tuple[tuple[str, ...], str | None]:
    """The row's passages, and why its question cannot be answered from them, if it cannot. Labels are ignored."""
    passages = row.passages or (row.context,)
    problem = None if row.passages else row.problem
    return passages, row_error(row._replace(context="".join(passages), answers=None, document=None, problem=problem))


def row_error(row: Row) -> str | None:
    """Why the row cannot be given to a model, whether or not its answers are right. None if it can."""
    if row.problem:
        return row.problem
    for name, text in (("question", row.question), ("passage", row.context)):
        if not isinstance(text, str) or not text or text.isspace():
            return f"the {name} is empty or is not text"
    texts = [row.question, row.context, row.id or "", row.document or ""]
    texts += [label.text for label in row.answers or ()]
    texts += [*row.extras, *row.extras.values()]
    if any(map(has_surrogate, texts)):
        return "it holds half of a Unicode surrogate pair"
    return None


def printable(text: str) -> str:
    """The text with "?" for each lone surrogate, which cannot be printed or written to a file."""
    if has_surrogate(text):
        return text.encode(errors="replace").decode()
    return text


def locate(label: str, offset: int | None, context: str) -> AnswerSpan | None:
    """Find a labelled answer in its passage, or return None.

    It is looked for first at `offset`, and then anywhere, as near to `offset` as possible. In each case an exact match
    comes before one that ignores case, accents, spacing and styles of punctuation.
    """
    answer = label.strip()
    if offset is not None and offset >= 0:
        if context.startswith(label, offset):
            start = offset + label.index(answer)
            return AnswerSpan(start, start + len(answer))
        at_offset = context[offset : offset + len(answer)]
        if _is_respelling(answer, at_offset):
            return AnswerSpan(offset, offset + len(at_offset), RESPELT)

    matches = _occurrences(answer, context)
    if matches:
        repair = None if offset is None else MOVED
    else:
        matches = _folded_occurrences(answer, context)
        repair = RESPELT
    if not matches:
        return None
    start, end = _nearest(matches, context, offset or 0)
    return AnswerSpan(start, end, repair)


def _is_respelling(answer: str, text: str) -> bool:
    """Whether `text` is the answer with different characters: the same once folded, or garbled by an encoding."""
    if text == answer or not text.strip():
        return False
    folded_text, _ = _fold(text)
    folded_answer, _ = _fold(answer)
    return folded_text == folded_answer or _is_garbled(answer, text)


def _is_garbled(answer: str, text: str) -> bool:
    """Whether the two differ in at most a quarter of their characters, and each difference involves non-ASCII."""
    if len(answer) != len(text):
        return False
    differences = [(expected, actual) for expected, actual in zip(answer, text) if expected != actual]
    if 4 * len(differences) > len(answer):
        return False
    return not any(expected.isascii() and actual.isascii() for expected, actual in differences)


@lru_cache(maxsize=4)
def _fold(text: str) -> tuple[str, list[int]]:
    """Remove case, accents, spacing and styles of quote and dash. Also return each character's index in `text`."""
    folded = []
    source_index = []
    for index, character in enumerate(text):
        plain = character.translate(_TO_PLAIN_PUNCTUATION).casefold()
        for piece in unicodedata.normalize("NFKD", plain):
            if not piece.isspace() and unicodedata.category(piece) not in _IGNORED_CATEGORIES:
                folded.append(piece)
                source_index.append(index)
    return "".join(folded), source_index


def _occurrences(answer: str, context: str) -> list[tuple[int, int]]:
    """The (start, end) of every occurrence, including those that overlap."""
    matches = re.finditer(f"(?={re.escape(answer)})", context)
    return [(match.start(), match.start() + len(answer)) for match in matches]


def _folded_occurrences(answer: str, context: str) -> list[tuple[int, int]]:
    """The (start, end) in `context` of every occurrence once both texts are folded."""
    folded_answer, _ = _fold(answer)
    if not folded_answer:
        return []
    folded_context, source_index = _fold(context)
    matches = _occurrences(folded_answer, folded_context)
    return [(source_index[start], source_index[end - 1] + 1) for start, end in matches]


def _nearest(spans: list[tuple[int, int]], context: str, offset: int) -> tuple[int, int]:
    """The span nearest to `offset`, preferring whole words: "12" is not part of "1200" if it also stands alone."""

    def is_inside_word(position: int) -> bool:
        return 0 < position < len(context) and context[position - 1 : position + 1].isalnum()

    def cost(span: tuple[int, int]) -> tuple[bool, int]:
        start, end = span
        return is_inside_word(start) or is_inside_word(end), abs(start - offset)

    return min(spans, key=cost)
