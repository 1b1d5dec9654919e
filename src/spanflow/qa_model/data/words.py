"""NLTK's word tokenizer, in a form that needs no downloaded data and keeps character offsets."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

from spanflow.qa_model.data.scripts import UNSPACED
from spanflow.qa_model.data.tokens import Ragged, Tokens
from spanflow.qa_model.files import read_json, write_json

UNKNOWN = 0  # also pads, and has the zero vector
_PIECE = re.compile(f"[{UNSPACED}]|[^{UNSPACED}]+")


@cache
def _nltk() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Sentences come first, because NLTK parts a full stop from its word only at the end of its input."""
    sentences, words = _nltk()
    for offset, stop in sentences.span_tokenize(text):
        # NLTK rewrites '' and `` and can then lose its place; other quotes of the same length split alike.
        sentence = text[offset:stop].replace("''", "””").replace("``", "““")
        for start, end in words.span_tokenize(sentence):
            yield from (piece.span() for piece in _PIECE.finditer(text, offset + start, offset + end))


class WordTokenizer:
    """Looks lower-cased words up in a vocabulary. Word `i` of the vocabulary has id `i + 1`."""

    def __init__(self, vocabulary: list[str]) -> None:
        self.ids = {word: at for at, word in enumerate(vocabulary, start=UNKNOWN + 1)}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(read_json(folder / "words.json"))

    def save(self, folder: Path) -> None:
        write_json(folder / "words.json", list(self.ids))

    def passages(self, texts: Sequence[str]) -> Tokens:
        spans = [list(word_spans(text)) for text in texts]
        ids = [[self.ids.get(text[a:b].lower(), UNKNOWN) for a, b in each] for text, each in zip(texts, spans)]
        return Tokens.of(ids, spans)

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(texts).ids
