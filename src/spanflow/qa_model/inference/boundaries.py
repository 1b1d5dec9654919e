"""Tidying the edges of an answer. Tokens are pieces of words, so a span of them can start or end anywhere."""

import unicodedata

from spanflow.qa_model.data.text import is_word_edge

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
        if is_word_edge(text, edge):
            return edge
    return position
