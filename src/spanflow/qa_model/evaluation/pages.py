"""What the HTML reports share: filling in a template, and marking answers in a passage."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

Spans = Sequence[tuple[int, int]]  # the start and end of each part of an answer

MAX_EXAMPLES = 25  # in each group of questions
_CONTEXT_CHARACTERS = 300  # how much of the passage is shown before and after an answer


def render_page(template: str, **values: Any) -> str:
    """Fill in a template of this folder. All text is escaped, and the page has no script and fetches nothing."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)


def marked_pieces(context: str, answers: Mapping[str, Spans]) -> list[tuple[str, str]]:
    """Cut a passage at the edges of the answers, and return each piece with the names of the answers that cover it.

    The names are joined by spaces, to serve as CSS classes. A long piece that no answer covers is shortened.
    """
    edges = {0, len(context), *(edge for spans in answers.values() for span in spans for edge in span)}
    pieces = []
    for start, end in pairwise(sorted(edges)):
        text = context[start:end]
        names = [name for name, spans in answers.items() if any(low <= start < high for low, high in spans)]
        if not names and len(text) > 2 * _CONTEXT_CHARACTERS:
            after_previous_span = text[:_CONTEXT_CHARACTERS] if start > 0 else ""
            before_next_span = text[-_CONTEXT_CHARACTERS:] if end < len(context) else ""
            text = f"{after_previous_span} … {before_next_span}"
        pieces.append((text, " ".join(names)))
    return pieces
