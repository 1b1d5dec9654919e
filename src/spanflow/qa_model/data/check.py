"""Checking every answer against its passage. Each question ends up kept, or rejected with its place and the reason."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from spanflow.qa_model.data.formats import Columns, Files, Row, read_rows
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.errors import SpanflowError

_UNLABELLED = "it has no answer and is not marked is_impossible (name an answer column with ingest.columns.answer)"


class Origin(NamedTuple):
    file: str
    place: str
    document: str | None


class Issue(NamedTuple):
    file: str
    place: str
    id: str | None
    reason: str


@dataclass
class CheckResult:
    kept: QuestionSet = field(default_factory=lambda: QuestionSet([]))
    origins: list[Origin] = field(default_factory=list)  # one for each kept question
    repaired: list[Issue] = field(default_factory=list)
    rejected: list[Issue] = field(default_factory=list)

    def note(self, row: int, reason: str) -> Issue:
        """About a kept question."""
        return Issue(self.origins[row].file, self.origins[row].place, self.kept.questions[row].id, reason)

    def counts(self) -> dict[str, int]:
        return {
            "passages": len(set(self.kept.contexts)),
            "questions": len(self.kept),
            "unanswerable": self.kept.answers.count([]),
            "repaired": len(self.repaired),
            "rejected": len(self.rejected),
        }

    def require(self, most_rejected: float, limit: str = "ingest.max_rejected") -> None:
        """Stop, saying why, if more than this share of the questions was rejected."""
        total = len(self.kept) + len(self.rejected)
        if len(self.rejected) > most_rejected * total or not self.kept:
            reason, count = Counter(note.reason for note in self.rejected).most_common(1)[0]
            first = next(note for note in self.rejected if note.reason == reason)
            raise SpanflowError(
                f"{len(self.rejected):,} of {total:,} questions were rejected, {count:,} of them because {reason} "
                f"(first in {first.file}, {first.place}). `spanflow check` lists them. "
                f"The most that may be rejected is {limit}."
            )


def row_error(row: Row) -> str | None:
    """Why a row cannot be asked, whatever its answers."""
    if row.problem:
        return row.problem
    for name, text in (("question", row.question), ("passage", row.context)):
        if not isinstance(text, str) or not text or text.isspace():
            return f"the {name} is empty or is not text"
    texts = row.question, row.context, row.id or "", row.document or "", *(label.text for label in row.answers or ())
    return "it holds half of a Unicode surrogate pair" if any(map(has_surrogate, texts)) else None


def printable(text: str) -> str:
    return text.encode(errors="replace").decode() if has_surrogate(text) else text


def _verdict(row: Row, to_score: bool) -> tuple[Question | None, str | None]:
    """The question if it can be kept, and what was repaired or why it was not."""
    if reason := row_error(row) or (_UNLABELLED if row.answers is None else None):
        return None, reason
    labels = [label for label in row.answers or () if label.text.strip()]
    places = [locate(*label, row.context) for label in labels]
    found = [place for place in places if place]
    answers = [row.context[place.start : place.end] for place in found]
    if found or to_score:  # other ways to put the answer still count when scoring
        answers += [label.text for label, place in zip(labels, places) if not place]
    if row.answers and not answers:
        return None, "the answer is not in the passage" if labels else "the answer is blank"
    repair = next((place.repair for place in found if place.repair), None)
    return Question(row.id or row.place, row.context, row.question, answers, found[0].start if found else None), repair


def check(files: Files, columns: Columns | None = None, to_score: bool = False) -> CheckResult:
    """Read files, each given with its name. In a set `to_score`, an answer counts even if the passage lacks it."""
    checked = CheckResult()
    for name, path in files:
        for row in read_rows(path, name, columns):
            question, reason = _verdict(row, to_score)
            if question:
                checked.kept.questions.append(question)
                checked.origins.append(Origin(name, row.place, row.document))
            if reason:
                shown_id = row.id and printable(row.id)
                (checked.repaired if question else checked.rejected).append(Issue(name, row.place, shown_id, reason))
    return checked


# Finding a labelled answer in its passage, when the export has lost its offset or changed its characters.

MOVED = "the offset was moved to the nearest occurrence of the answer"
RESPELT = "the passage's own spelling of the answer was taken"
_LOOK_ALIKES = str.maketrans({**dict.fromkeys('‘’‚`´′“”„«»"', "'"), **dict.fromkeys("‐‑‒–—―−", "-")})


class Located(NamedTuple):
    start: int
    end: int
    repair: str | None = None


@lru_cache(maxsize=4)
def _folded(text: str) -> tuple[str, list[int]]:
    """`text` without case, accents, spacing or styles of quote and dash, and where each character came from."""
    pairs = [
        (piece, at)
        for at, character in enumerate(text)
        for piece in unicodedata.normalize("NFKD", character.translate(_LOOK_ALIKES).casefold())
        if not piece.isspace() and unicodedata.category(piece) not in ("Mn", "Cf")
    ]
    return "".join(piece for piece, _ in pairs), [at for _, at in pairs]


def _occurrences(text: str, context: str) -> list[tuple[int, int]]:
    return [(match.start(), match.start() + len(text)) for match in re.finditer(f"(?={re.escape(text)})", context)]


def _nearest(spans: list[tuple[int, int]], context: str, offset: int) -> tuple[int, int]:
    """Whole words come before pieces of words: "12" is not the start of "1200" if it also stands alone."""

    def splits_a_word(at: int) -> bool:
        return 0 < at < len(context) and context[at - 1 : at + 1].isalnum()

    return min(spans, key=lambda span: (any(map(splits_a_word, span)), abs(span[0] - offset)))


def _garbled(text: str, found: str) -> bool:
    """The same but for a few characters outside ASCII."""
    differing = [pair for pair in zip(text, found) if pair[0] != pair[1]]
    few = len(text) == len(found) and 4 * len(differing) <= len(text)
    return few and not any("".join(pair).isascii() for pair in differing)


def locate(label: str, offset: int | None, context: str) -> Located | None:
    text = label.strip()
    if offset is not None and offset >= 0:
        if context.startswith(label, offset):
            start = offset + label.index(text)
            return Located(start, start + len(text))
        found = context[offset : offset + len(text)]
        if found != text and found.strip() and (_folded(found)[0] == _folded(text)[0] or _garbled(text, found)):
            return Located(offset, offset + len(found), RESPELT)

    if exact := _occurrences(text, context):
        return Located(*_nearest(exact, context, offset or 0), None if offset is None else MOVED)

    (wanted, _), (folded, origin) = _folded(text), _folded(context)
    if wanted and (loose := [(origin[start], origin[end - 1] + 1) for start, end in _occurrences(wanted, folded)]):
        return Located(*_nearest(loose, context, offset or 0), RESPELT)
    return None
