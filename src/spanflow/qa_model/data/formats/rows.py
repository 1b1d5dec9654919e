"""What reading a file gives: first its records, as they are written, and then a Row for each question in them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

Records = Iterable[tuple[str, Any]]  # (place in the file, record); a ShapeError stands in for a broken record
NO_EXTRAS: dict[str, str] = {}  # rows share their dicts of extras, so nothing may change one


class ShapeError(ValueError):
    """The input is not a record or a table of questions at all."""


class Label(NamedTuple):
    """A labelled answer, with its character offset in the passage if the file gives one."""

    text: str
    start: int | None = None
    tags: tuple[str, ...] = ()  # what an annotation tool calls the span, such as "Answer" or "Evidence"
    later_parts: tuple["Label", ...] = ()  # if it is the first part of an answer in several

    @property
    def parts(self) -> tuple["Label", ...]:
        return (self, *self.later_parts)

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.parts]


class Annotation(NamedTuple):
    """What one annotator made of a question, or a list of accepted answers."""

    labels: tuple[Label, ...]  # empty if it says that there is no answer
    votes: int = 1  # each answer in a list is a vote; an annotator who skipped the question casts none
    ground_truth: bool = False
    is_one_answer: bool = False  # one annotator marked the spans in a tool, so they are parts and not alternatives


NO_ANSWER = Annotation(labels=())
SKIPPED = Annotation(labels=(), votes=0)


class Row(NamedTuple):
    """One question as the file gives it, not yet checked against its passage."""

    place: str  # where it is in the file, such as "row 7" or "data[0].paragraphs[2].qas[1]"
    id: str | None = None
    question: str = ""
    context: str = ""
    annotations: tuple[Annotation, ...] = ()  # none if it is unlabelled
    document: str | None = None  # the id or title of the document that the passage is from
    problem: str | None = None  # why it could not be read
    passages: tuple[str, ...] = ()  # for a row with a problem, the passages that `predict` can still answer it from
    extras: dict[str, str] = NO_EXTRAS  # its other columns, as text


class NumberId(str):
    """An id that the file gave as a whole number, so that it can be written back as one."""

    __slots__ = ()
