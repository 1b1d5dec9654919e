"""Finding a labelled answer in its passage, since exports often lose its offset or change its characters."""

import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from spanflow.qa_model.data.text import is_whole_words

# The two kinds of repair.
MOVED = "the offset was moved to the nearest occurrence of the answer"
RESPELT = "the passage's own spelling of the answer was taken"

_TO_PLAIN_PUNCTUATION = str.maketrans({**dict.fromkeys('‘’‚`´′“”„«»"', "'"), **dict.fromkeys("‐‑‒–—―−", "-")})
_IGNORED_CATEGORIES = ("Mn", "Cf")  # Unicode's combining marks and invisible formatting characters
_NUMBER = re.compile(r"\d+")
_FIRST_REACH = 256  # characters on each side of an offset
_SELECTION_WORDS = 3  # so many words in a row are not in a passage by chance


class AnswerSpan(NamedTuple):
    """The characters `start:end` of a passage where an answer was found."""

    start: int
    end: int
    repair: str | None = None  # MOVED or RESPELT, if the label was not right as given


class _Folding(dict[int, str]):
    """A table for `str.translate` that removes case, accents, spacing, styles of quote and dash, and `also`."""

    def __init__(self, also: str = "") -> None:
        self.also = also

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.also)

    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code).translate(_TO_PLAIN_PUNCTUATION).casefold())
        kept = (piece for piece in plain if unicodedata.category(piece) not in _IGNORED_CATEGORIES)
        self[code] = "".join(piece for piece in kept if not piece.isspace() and piece not in self.also)
        return self[code]


_PLAIN = _Folding()
_UNPUNCTUATED = _Folding(also=".,;:!?'()")


def locate(label: str, offset: int | None, context: str) -> AnswerSpan | None:
    """Find a labelled answer in its passage, or return None.

    It is looked for first at `offset`, and then as near to it as possible. In each case an exact match comes before
    one that ignores case, accents, spacing and styles of punctuation. Last, a long answer may lack its punctuation.

    A repair takes only whole words. The exception is a long answer with an offset, which an annotator selected.
    """
    answer = label.strip()
    if offset is not None and offset >= 0 and context.startswith(label, offset):
        start = offset + label.index(answer)
        return AnswerSpan(start, start + len(answer))

    is_selection = offset is not None and len(answer.split()) >= _SELECTION_WORDS
    for span in _matches(answer, offset, context):
        if is_selection or is_whole_words(context, span.start, span.end):
            return span
    return None


def _matches(answer: str, offset: int | None, context: str) -> Iterator[AnswerSpan]:
    """Every place where the answer may be, the likeliest first."""
    if offset is not None and offset >= 0:
        at_offset = context[offset : offset + len(answer)]
        if _is_respelling(answer, at_offset):
            yield AnswerSpan(offset, offset + len(at_offset), RESPELT)

    near = min(max(offset or 0, 0), len(context))
    for start in _nearest_first(answer, context, near):
        yield AnswerSpan(start, start + len(answer), None if offset is None else MOVED)

    yield from _folded_matches(answer, context, near, _PLAIN)
    if len(answer.split()) >= _SELECTION_WORDS:
        for span in _folded_matches(answer, context, near, _UNPUNCTUATED):
            if _NUMBER.findall(answer) == _NUMBER.findall(context[span.start : span.end]):  # 1.5 is not 15
                yield span


def _folded_matches(answer: str, context: str, near: int, folding: _Folding) -> Iterator[AnswerSpan]:
    """Every occurrence once both texts are folded."""
    folded_answer = answer.translate(folding)
    folded_context = _folded_passage(context, folding)
    if not folded_answer or folded_answer not in folded_context:
        return
    folded_offsets = _folded_offsets(context, folding)
    for folded_start in _nearest_first(folded_answer, folded_context, folded_offsets[near]):
        start = bisect_right(folded_offsets, folded_start) - 1
        end = bisect_right(folded_offsets, folded_start + len(folded_answer) - 1)
        while end < len(context) and "\u0300" <= context[end] <= "\u036f":  # the last letter's accents
            end += 1
        yield AnswerSpan(start, end, RESPELT)


def _nearest_first(wanted: str, text: str, near: int) -> Iterator[int]:
    """The start of every occurrence, by its distance from `near`. The text is searched only as far as is needed."""
    searched = 0
    reach = _FIRST_REACH
    while searched <= max(near, len(text) - near):
        before = _starts(wanted, text, max(near - reach + 1, 0), min(near - searched + 1, near))
        after = _starts(wanted, text, near + searched, near + reach)
        yield from sorted([*before, *after], key=lambda start: abs(start - near))
        searched = reach
        reach *= 2


def _starts(wanted: str, text: str, low: int, high: int) -> Iterator[int]:
    """The start of each occurrence that begins from `low` up to but not including `high`."""
    while low < high and (low := text.find(wanted, low, high + len(wanted) - 1)) >= 0:
        yield low
        low += 1


def _is_respelling(answer: str, text: str) -> bool:
    """Whether `text` is the answer with different characters: the same once folded, or garbled by an encoding."""
    if text == answer or not text.strip():
        return False
    return text.translate(_PLAIN) == answer.translate(_PLAIN) or _is_garbled(answer, text)


def _is_garbled(answer: str, text: str) -> bool:
    """Whether the two differ in at most a quarter of their characters, and each difference involves non-ASCII."""
    if len(answer) != len(text):
        return False
    differences = [(expected, actual) for expected, actual in zip(answer, text) if expected != actual]
    if 4 * len(differences) > len(answer):
        return False
    return not any(expected.isascii() and actual.isascii() for expected, actual in differences)


@lru_cache(maxsize=4)
def _folded_passage(text: str, folding: _Folding) -> str:
    return text.translate(folding)


@lru_cache(maxsize=4)
def _folded_offsets(text: str, folding: _Folding) -> Sequence[int]:
    """For each position in the text, the same position in the folded text."""
    lengths = map(len, map(folding.__getitem__, map(ord, text)))
    return array("L", accumulate(lengths, initial=0))
