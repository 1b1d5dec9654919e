"""What every format is read into: one row per question, exactly as the file gives it and not yet checked."""

from typing import NamedTuple


class Label(NamedTuple):
    text: str
    start: int | None = None


class Row(NamedTuple):
    place: str  # where its owner would look for it in the file
    id: str | None = None
    question: str = ""
    context: str = ""
    answers: tuple[Label, ...] | None = None  # empty if unanswerable, None if unlabelled
    document: str | None = None  # the id or title of the document that the passage is from
    problem: str | None = None  # why it could not be read
    passages: tuple[str, ...] = ()  # if it has a problem, what it can be asked of all the same


class NumberId(str):
    """An id that the file gave as a whole number, and that goes back as one."""

    __slots__ = ()
