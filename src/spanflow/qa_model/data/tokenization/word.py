"""NLTK's word tokenizer, in a form that needs no downloaded data and keeps character offsets."""

import re
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from spanflow.qa_model.data.text import UNSPACED
from spanflow.qa_model.data.tokens import Ragged, Tokens
from spanflow.qa_model.files import read_json, write_json

UNKNOWN = 0  # also pads, and has the zero vector
_PIECE = re.compile(f"[{UNSPACED}]|[^{UNSPACED}]+")
_TIME_LIMIT_LOCK = threading.Lock()


@cache
def _nltk() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()


@contextmanager
def _no_time_limit() -> Iterator[None]:
    """NLTK gives up on a pattern after five seconds, so a long text would be read on one machine and not on another."""
    from nltk import redos

    with _TIME_LIMIT_LOCK:
        limit = redos.DEFAULT_TIMEOUT
        redos.DEFAULT_TIMEOUT = None
        try:
            yield
        finally:
            redos.DEFAULT_TIMEOUT = limit


def word_spans(text: str) -> list[tuple[int, int]]:
    """Sentences come first, because NLTK parts a full stop from its word only at the end of its input."""
    sentences, words = _nltk()
    spans: list[tuple[int, int]] = []
    with _no_time_limit():
        for offset, stop in sentences.span_tokenize(text):
            # NLTK rewrites '' and `` and can then lose its place; other quotes of the same length split alike.
            sentence = text[offset:stop].replace("''", "””").replace("``", "““")
            for start, end in words.span_tokenize(sentence):
                spans += (piece.span() for piece in _PIECE.finditer(text, offset + start, offset + end))
    return spans


class WordTokenizer:
    """Looks lower-cased words up in a vocabulary. Word `i` of the vocabulary has id `i + 1`."""

    file = "words.json"
    shapes = 1  # ids for each word
    spare_rows = 0  # of vectors, for words outside the vocabulary

    def __init__(self, vocabulary: list[str]) -> None:
        self.ids = {word: at for at, word in enumerate(vocabulary, start=UNKNOWN + 1)}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(read_json(folder / cls.file))

    def save(self, folder: Path) -> None:
        write_json(folder / self.file, list(self.ids))

    def spans(self, text: str) -> list[tuple[int, int]]:
        return word_spans(text)

    def id_of(self, word: str) -> int:
        return self.ids.get(word.lower(), UNKNOWN)

    def passages(self, texts: Sequence[str]) -> Tokens:
        spans, id_of = [self.spans(text) for text in texts], cache(self.id_of)
        return Tokens.of([[id_of(text[a:b]) for a, b in each] for text, each in zip(texts, spans)], spans)

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(texts).ids


# A word tokenizer made for finding answers, where NLTK's was made for parsing.
#
# It cuts at hyphens, dashes and slashes, since answers do. It keeps whether a word is capitalised or a number. A word
# with no vector gets one of a few thousand random ones, so that a rare name in the question still matches itself.


_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f])"
_TOKEN = re.compile(
    rf"""(?:[A-Za-z]\.){{2,}}                                   # U.S.
      | \d+(?:[.,]\d+)+                                         # 1,200.5
      | (?<=\w)(?:['’](?:s|re|ve|ll|d|m)|n['’]t)\b              # the endings that GloVe has as words
      | (?:(?!n['’]t\b){_LETTER})+
      | \S""",
    re.VERBOSE,
)
_AS_IN_GLOVE = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "—": "--"})


class FineTokenizer(WordTokenizer):
    """An id is `shapes` times the word's row in the table of vectors, plus 1 if it is capitalised or 2 for a number."""

    file = "fine_words.json"
    shapes = 3
    spare_rows = 4096

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in _TOKEN.finditer(text)]

    def id_of(self, word: str) -> int:
        plain = word.lower().translate(_AS_IN_GLOVE)
        row = self.ids.get(plain) or 1 + len(self.ids) + zlib.crc32(plain.encode()) % self.spare_rows
        return row * self.shapes + (2 if word[0].isdigit() else word[0].isupper())


WORD_TOKENIZERS = {"nltk": WordTokenizer, "fine": FineTokenizer}
