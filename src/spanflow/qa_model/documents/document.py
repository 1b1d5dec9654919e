"""`Document`, the text of one file."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Document:
    """The text that a person sees in a file, in reading order. The offsets of answers count its characters."""

    text: str
    page_starts: Sequence[int] = ()  # the offset of each page, if the format has pages
    problem: str | None = None  # why all of the file, or a part of it, could not be read

    def page_at(self, offset: int) -> int | None:
        """The number of the page that holds this character, counted from 1, or None if there are no pages."""
        return bisect_right(self.page_starts, offset) or None
