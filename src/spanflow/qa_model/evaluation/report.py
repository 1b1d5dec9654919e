"""One self-contained HTML page about a model, or about two side by side. It has no script and fetches nothing."""

import base64
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, StrictUndefined

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.paired import Pair
from spanflow.qa_model.evaluation.plots import plot_curves, plot_histograms

_EXAMPLES = 25
_AROUND = 300  # characters of the passage shown on each side of an answer


@dataclass(frozen=True)
class Side:
    """What is known of one model. A file of predictions has only a label and results."""

    label: str
    results: pl.DataFrame
    facts: dict[str, Any] = field(default_factory=dict)  # speed and size
    settings: dict[str, str] = field(default_factory=dict)  # and data
    histograms: dict[str, Any] | None = None
    curve: list[dict[str, float]] | None = None

    def summary(self) -> dict[str, Any]:
        return {"label": self.label, **results.summary(self.results), **self.facts}


def comparison(a: Side, b: Side) -> dict[str, Any]:
    names = sorted(a.settings | b.settings) if a.settings and b.settings else []
    values = {name: [a.settings.get(name), b.settings.get(name)] for name in names}
    differs = {name: both for name, both in values.items() if both[0] != both[1]}
    return {**Pair(a.results, b.results).summary(), "a": a.summary(), "b": b.summary(), "differs": differs}


def marked(context: str, spans: dict[str, tuple[int, int]]) -> list[tuple[str, str]]:
    """The passage in pieces, each with the names of the spans that cover it. Long stretches without one are cut."""
    edges = sorted({0, len(context), *(edge for span in spans.values() for edge in span)})
    pieces = []
    for start, end in pairwise(edges):
        text, names = context[start:end], " ".join(name for name, (a, b) in spans.items() if a <= start < b)
        if not names and len(text) > 2 * _AROUND:
            text = f"{text[:_AROUND] if start else ''} … {text[-_AROUND:] if end < len(context) else ''}"
        pieces.append((text, names))
    return pieces


def _example(question: Question, rows: dict[str, dict[str, Any]]) -> dict[str, Any]:
    answers = {name: (row["prediction"], row["start"]) for name, row in rows.items()}
    answers["gold"] = (question.answers[0] if question.answers else None, question.start)
    starts = {name: question.context.find(text) if at is None else at for name, (text, at) in answers.items() if text}
    spans = {name: (at, at + len(answers[name][0])) for name, at in starts.items() if at >= 0}
    return {"question": question, "rows": rows, "pieces": marked(question.context, spans)}


def render(questions: QuestionSet, sides: list[Side], compared: dict[str, Any] | None = None) -> str:
    """Two sides come with their `comparison`."""
    named = dict(zip("ab"[-len(sides) :], sides))
    if compared:
        pair = Pair(*(side.results for side in sides))
        groups = {"Fixed": pair.fixed(), "Broken": pair.broken()}
    else:
        groups = {"Wrong": (sides[0].results["exact_match"] == 0).arg_true().to_list()}

    def example(row: int) -> dict[str, Any]:
        return _example(questions.questions[row], {name: s.results.row(row, named=True) for name, s in named.items()})

    plots = {}
    if any(side.curve for side in sides):
        plots["Lengths, with the caps dashed"] = plot_histograms([side.histograms for side in sides])
        plots["Training"] = plot_curves([side.curve for side in sides])
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(
        sides={name: compared[name] if compared else side.summary() for name, side in named.items()},
        compared=compared,
        plots={title: base64.b64encode(png).decode() for title, png in plots.items()},
        examples={
            title: (len(rows), [example(row) for row in rows[:: max(len(rows) // _EXAMPLES, 1)][:_EXAMPLES]])
            for title, rows in groups.items()
        },
    )
