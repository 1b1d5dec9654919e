"""Splitting text into words, and normalising it.

Some scripts, called unspaced here, put no spaces between words. In those, each character counts as a word.
"""

import re
import string
import unicodedata

# The unspaced scripts, as ranges for a regex: Thai and Lao, Myanmar, Khmer, kana, and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Scripts in which an answer is often a part of a word: Hebrew, Arabic and Korean join their particles to the noun.
_JOINING = re.compile(f"[{UNSPACED}\u0590-\u06ff\u0f00-\u0fff\uac00-\ud7af\uff66-\uff9f\U00020000-\U0003ffff]")
_INSIDE_NUMBER = re.compile(r"(?<=\d)[.,]\d|(?<=\d[.,])\d")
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


def is_word_edge(text: str, position: int) -> bool:
    """Whether an answer can start or end at this position without cutting a word, or a number such as 1,200."""
    if not 0 < position < len(text):
        return True
    pair = text[position - 1 : position + 1]
    if all(character.isalnum() or unicodedata.category(character).startswith("M") for character in pair):
        return bool(_JOINING.search(pair))
    return not _INSIDE_NUMBER.match(text, position)


def is_whole_words(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` cuts no word at either end."""
    return is_word_edge(text, start) and is_word_edge(text, end)


def find_whole_words(wanted: str, text: str) -> int | None:
    """The first position at which `text` has `wanted` without cutting a word, or None."""
    start = text.find(wanted)
    while start >= 0:
        if is_whole_words(text, start, start + len(wanted)):
            return start
        start = text.find(wanted, start + 1)
    return None
