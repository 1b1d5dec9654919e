"""Splitting text into words, and normalising it.

Some scripts, called unspaced here, put no spaces between words. In those, each character counts as a word.
"""

import re
import string

# The unspaced scripts, as ranges for a regex: Thai and Lao, Myanmar, Khmer, kana, and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_SURROGATE = re.compile("[\ud800-\udfff]")


def has_surrogate(text: str) -> bool:
    """Whether the text holds a lone surrogate. JSON or a command line can give one; no tokenizer or file takes it."""
    return not text.isascii() and bool(_SURROGATE.search(text))


def words(text: str) -> list[str]:
    """Lower-case words without punctuation."""
    return _WORD.findall(text.lower())


def normalised(text: str) -> str:
    """A form of the text that ignores case, spacing and punctuation."""
    return " ".join(words(text))


def normalize_answer_tokens(text: str) -> list[str]:
    """The words that the official SQuAD script compares: lower case, without ASCII punctuation or articles."""
    text = _PUNCTUATION.sub("", text.lower())
    return _ARTICLES.sub(" ", text).split()


def has_unspaced(text: str) -> bool:
    """Whether any character of `text` is in an unspaced script."""
    return not text.isascii() and bool(_UNSPACED.search(text))


def is_unspaced(text: str) -> bool:
    """Whether most of the words of `text` are in an unspaced script."""
    return not text.isascii() and 2 * len(_UNSPACED.findall(text)) > len(words(text))
