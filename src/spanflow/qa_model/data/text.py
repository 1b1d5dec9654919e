"""What counts as a word. In scripts that put no spaces between words, a character has to stand in for one."""

import re
import string

# Thai and Lao, Myanmar, Khmer, kana, and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_SURROGATE = re.compile("[\ud800-\udfff]")


def has_surrogate(text: str) -> bool:
    """Half of a pair can come from JSON or a command line, and no tokenizer or file takes it."""
    return not text.isascii() and bool(_SURROGATE.search(text))


def words(text: str) -> list[str]:
    """Lower-case words without punctuation."""
    return _WORD.findall(text.lower())


def normalised(text: str) -> str:
    """The same for texts that differ only in case, spacing or punctuation."""
    return " ".join(words(text))


def normalize_answer_tokens(text: str) -> list[str]:
    return _ARTICLES.sub(" ", _PUNCTUATION.sub("", text.lower())).split()


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED.search(text))


def is_unspaced(text: str) -> bool:
    """Whether most of the words of `text` are in such a script."""
    return not text.isascii() and 2 * len(_UNSPACED.findall(text)) > len(words(text))
