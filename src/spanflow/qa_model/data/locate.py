"""Finding a labelled answer in its passage, when the export has lost its offset or changed its characters."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

MOVED = "the offset was moved to the nearest occurrence of the answer"
RESPELT = "the passage's own spelling of the answer was taken"
_LOOK_ALIKES = str.maketrans({**dict.fromkeys('‘’‚`´′“”„«»"', "'"), **dict.fromkeys("‐‑‒–—―−", "-")})


class Located(NamedTuple):
    start: int
    end: int
    repair: str | None = None


@lru_cache(maxsize=4)
def _folded(text: str) -> tuple[str, list[int]]:
    """`text` without case, accents, spacing or styles of quote and dash, and where each character came from."""
    pairs = [
        (piece, at)
        for at, character in enumerate(text)
        for piece in unicodedata.normalize("NFKD", character.translate(_LOOK_ALIKES).casefold())
        if not piece.isspace() and unicodedata.category(piece) not in ("Mn", "Cf")
    ]
    return "".join(piece for piece, _ in pairs), [at for _, at in pairs]


def _occurrences(text: str, context: str) -> list[tuple[int, int]]:
    return [(match.start(), match.start() + len(text)) for match in re.finditer(f"(?={re.escape(text)})", context)]


def _nearest(spans: list[tuple[int, int]], context: str, offset: int) -> tuple[int, int]:
    """Whole words come before pieces of words: "12" is not the start of "1200" if it also stands alone."""

    def splits_a_word(at: int) -> bool:
        return 0 < at < len(context) and context[at - 1 : at + 1].isalnum()

    return min(spans, key=lambda span: (any(map(splits_a_word, span)), abs(span[0] - offset)))


def _garbled(text: str, found: str) -> bool:
    """The same but for a few characters outside ASCII."""
    differing = [pair for pair in zip(text, found) if pair[0] != pair[1]]
    few = len(text) == len(found) and 4 * len(differing) <= len(text)
    return few and not any("".join(pair).isascii() for pair in differing)


def locate(label: str, offset: int | None, context: str) -> Located | None:
    text = label.strip()
    if offset is not None and offset >= 0:
        if context.startswith(label, offset):
            start = offset + label.index(text)
            return Located(start, start + len(text))
        found = context[offset : offset + len(text)]
        if found != text and found.strip() and (_folded(found)[0] == _folded(text)[0] or _garbled(text, found)):
            return Located(offset, offset + len(found), RESPELT)

    if exact := _occurrences(text, context):
        return Located(*_nearest(exact, context, offset or 0), None if offset is None else MOVED)

    (wanted, _), (folded, origin) = _folded(text), _folded(context)
    if wanted and (loose := [(origin[start], origin[end - 1] + 1) for start, end in _occurrences(wanted, folded)]):
        return Located(*_nearest(loose, context, offset or 0), RESPELT)
    return None
