"""The two tokenizers of the word models. Both keep character offsets, and neither needs downloaded data."""

import re
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from spanflow.qa_model.data.text import UNSPACED
from spanflow.qa_model.data.tokens import Ragged, Spans, Tokens
from spanflow.qa_model.files import read_json, write_json

UNKNOWN = 0  # the id of an unknown word and of padding; its vector is zero

_CHARACTER_OR_SPACED_RUN = re.compile(f"[{UNSPACED}]|[^{UNSPACED}]+")
_TIME_LIMIT_LOCK = threading.Lock()

_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f])"  # a letter, a digit or a combining accent
_FINE_TOKEN = re.compile(
    rf"""(?:[A-Za-z]\.){{2,}}                                   # U.S.
      | \d+(?:[.,]\d+)+                                         # 1,200.5
      | (?<=\w)(?:['’](?:s|re|ve|ll|d|m)|n['’]t)\b              # the endings that GloVe has as words
      | (?:(?!n['’]t\b){_LETTER})+                              # a word, up to any n't
      | \S""",
    re.VERBOSE,
)
_TO_GLOVE_PUNCTUATION = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "—": "--"})
_PLAIN, _CAPITALISED, _NUMBER = range(3)  # word shapes


class WordTokenizer:
    """Splits text with NLTK, and looks the lower-cased words up in a vocabulary, whose word `i` has id `i + 1`."""

    file = "words.json"  # where the vocabulary is saved
    shapes = 1  # how many ids each word has
    spare_rows = 0  # how many rows the embedding table needs for words outside the vocabulary

    def __init__(self, vocabulary: list[str]) -> None:
        self.ids = {word: word_id for word_id, word in enumerate(vocabulary, start=UNKNOWN + 1)}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(read_json(folder / cls.file))

    def save(self, folder: Path) -> None:
        write_json(folder / self.file, list(self.ids))

    def spans(self, text: str) -> Spans:
        return word_spans(text)

    def id_of(self, word: str) -> int:
        return self.ids.get(word.lower(), UNKNOWN)

    def passages(self, texts: Sequence[str]) -> Tokens:
        id_of = cache(self.id_of)
        spans = [self.spans(text) for text in texts]
        ids = []
        for text, text_spans in zip(texts, spans):
            ids.append([id_of(text[start:end]) for start, end in text_spans])
        return Tokens.of(ids, spans)

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(texts).ids


class FineTokenizer(WordTokenizer):
    """A word tokenizer made for finding answers, where NLTK's was made for parsing.

    It cuts at hyphens, dashes and slashes, since answers often start or end there. A word with no vector is hashed to
    one of `spare_rows` random ones, so that a rare name in the question still matches itself in the passage.

    An id also holds the word's shape (plain, capitalised or a number): it is `embedding row * shapes + shape`.
    """

    file = "fine_words.json"
    shapes = 3
    spare_rows = 4096

    def spans(self, text: str) -> Spans:
        return [match.span() for match in _FINE_TOKEN.finditer(text)]

    def id_of(self, word: str) -> int:
        key = word.lower().translate(_TO_GLOVE_PUNCTUATION)
        row = self.ids.get(key)
        if row is None:
            first_spare_row = 1 + len(self.ids)
            row = first_spare_row + zlib.crc32(key.encode()) % self.spare_rows
        return row * self.shapes + _word_shape(word)


WORD_TOKENIZERS = {"nltk": WordTokenizer, "fine": FineTokenizer}  # by the setting `model.tokenizer`


def _word_shape(word: str) -> int:
    if word[0].isdigit():
        return _NUMBER
    if word[0].isupper():
        return _CAPITALISED
    return _PLAIN


def word_spans(text: str) -> Spans:
    """The character span of each of NLTK's words. In scripts without spaces, each character is a word.

    The text is split into sentences first, because NLTK parts a full stop from its word only at the end of its input.
    """
    sentence_tokenizer, word_tokenizer = _nltk_tokenizers()
    spans: Spans = []
    with _no_time_limit():
        for sentence_start, sentence_end in sentence_tokenizer.span_tokenize(text):
            # NLTK rewrites '' and `` and can then lose its place. Other quotes of the same length split the same way.
            sentence = text[sentence_start:sentence_end].replace("''", "””").replace("``", "““")
            for start, end in word_tokenizer.span_tokenize(sentence):
                pieces = _CHARACTER_OR_SPACED_RUN.finditer(text, sentence_start + start, sentence_start + end)
                spans.extend(piece.span() for piece in pieces)
    return spans


@cache
def _nltk_tokenizers() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()


@contextmanager
def _no_time_limit() -> Iterator[None]:
    """Lift NLTK's five-second limit on a regex, under which a long text would fail only on slower machines."""
    from nltk import redos

    with _TIME_LIMIT_LOCK:
        previous = redos.DEFAULT_TIMEOUT
        redos.DEFAULT_TIMEOUT = None
        try:
            yield
        finally:
            redos.DEFAULT_TIMEOUT = previous
