"""A word tokenizer made for finding answers, where NLTK's was made for parsing.

It cuts at hyphens, dashes and slashes, since answers do. It keeps whether a word is capitalised or a number. And a word
with no vector gets one of a few thousand random ones, so that a rare name in the question still matches itself.
"""

import re
import zlib

from spanflow.qa_model.data.scripts import UNSPACED
from spanflow.qa_model.data.words import WordTokenizer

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
