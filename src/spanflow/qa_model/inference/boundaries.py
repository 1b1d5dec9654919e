"""Tidying the edges of an answer. Tokens are pieces of words, so a span of them can start or end anywhere."""

import re
import unicodedata

from spanflow.qa_model.data.text import UNSPACED

# Any character of these scripts can be an edge. Korean has spaces, but an answer leaves out the particle on its word.
_WITHOUT_WORD_EDGES = re.compile(f"[{UNSPACED}\u1100-\u11ff\uac00-\ud7af]")
_INSIDE_A_NUMBER = re.compile(r"(?<=\d)[.,]\d|(?<=\d[.,])\d")
_MAX_WIDENING = 40  # characters. A longer run of letters is not a word.


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """Extend a span over the combining accents that follow it, and trim the whitespace around it.

    Some tokenizers drop the accent on a word's last letter, and some count the space before a word as part of it.
    """
    while end < len(text) and unicodedata.combining(text[end]):
        end += 1
    span_text = text[start:end]
    start += len(span_text) - len(span_text.lstrip())
    return start, start + len(span_text.strip())


def widened_to_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Extend a span to the edges of the words or numbers that it starts and ends in."""
    return _nearest_edge(text, start, step=-1), _nearest_edge(text, end, step=1)


def _nearest_edge(text: str, position: int, step: int) -> int:
    for edge in range(position, position + step * _MAX_WIDENING, step):
        if not _is_inside_a_word(text, edge):
            return edge
    return position


def _is_inside_a_word(text: str, position: int) -> bool:
    if not 0 < position < len(text):
        return False
    if _INSIDE_A_NUMBER.match(text, position):
        return True
    return _is_part_of_a_word(text[position - 1]) and _is_part_of_a_word(text[position])


def _is_part_of_a_word(character: str) -> bool:
    category = unicodedata.category(character)
    is_letter_mark_or_digit = category[0] in "LM" or category == "Nd"
    return is_letter_mark_or_digit and not _WITHOUT_WORD_EDGES.match(character)
