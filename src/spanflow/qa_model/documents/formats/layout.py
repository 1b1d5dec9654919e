"""Laying out a tree of paragraphs and tables as plain text, in the same way for HTML and for Word."""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from typing import TypeVar

Node = TypeVar("Node")
_COLLAPSED_SPACE = re.compile(r"[ \t\r\n\f]+")


class Break(Enum):
    """What lies between two pieces of text. Where several meet, the last of them in this list stands."""

    NONE = ""
    SPACE = " "
    CELL = " | "
    LINE = "\n"
    PARAGRAPH = "\n\n"


_STRENGTH = {kind: strength for strength, kind in enumerate(Break)}


def laid_out(root: Node, expand: Callable[[Node], tuple[Break, Iterable[Node | str]]]) -> str:
    """The text under `root`. `expand` gives the break that goes on both sides of a node, and what the node holds.

    A table's row becomes one line, so a value stays beside its label even if each cell holds paragraphs.
    """
    pieces: list[str] = []
    pending = Break.NONE
    waiting: list[tuple[Node | str | Break, bool]] = [(root, False)]  # with whether each is inside a cell
    while waiting:
        item, in_cell = waiting.pop()
        if isinstance(item, Break):
            pending = max(pending, item, key=_STRENGTH.__getitem__)
        elif isinstance(item, str):
            text = _COLLAPSED_SPACE.sub(" ", item)
            if text[:1].isspace() and pending is Break.NONE:
                pending = Break.SPACE
            if text.strip():
                pieces += [pending.value if pieces else "", text.strip()]
                pending = Break.SPACE if text[-1].isspace() else Break.NONE
        else:
            around, children = expand(item)
            if in_cell and around is Break.PARAGRAPH:
                around = Break.SPACE
            inside = [around, *children, around]
            waiting += [(each, in_cell or around is Break.CELL) for each in reversed(inside)]
    return "".join(pieces)
