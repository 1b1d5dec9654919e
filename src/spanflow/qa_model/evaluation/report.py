"""One self-contained HTML page about a model, or about two side by side. It has no script and fetches nothing."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.paired import PairedResults

_EXAMPLES = 25
_AROUND = 300  # characters of the passage shown on each side of an answer


@dataclass(frozen=True)
class ModelReport:
    """What is known of one model. A file of predictions has only a label and results."""

    label: str
    results: pl.DataFrame
    facts: dict[str, Any] = field(default_factory=dict)  # speed and size
    settings: dict[str, str] = field(default_factory=dict)  # and data
    histograms: dict[str, Any] | None = None
    curve: list[dict[str, float]] | None = None

    def summary(self) -> dict[str, Any]:
        return {"label": self.label, **results.summary(self.results), **self.facts}


def comparison(a: ModelReport, b: ModelReport) -> dict[str, Any]:
    names = sorted(a.settings | b.settings) if a.settings and b.settings else []
    values = {name: [a.settings.get(name), b.settings.get(name)] for name in names}
    differs = {name: both for name, both in values.items() if both[0] != both[1]}
    return {**PairedResults(a.results, b.results).summary(), "a": a.summary(), "b": b.summary(), "differs": differs}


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


def render(questions: QuestionSet, sides: list[ModelReport], compared: dict[str, Any] | None = None) -> str:
    """Two sides come with their `comparison`."""
    named = dict(zip("ab"[-len(sides) :], sides))
    if compared:
        pair = PairedResults(*(side.results for side in sides))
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


# Length histograms and training curves, as PNG bytes.

COLOURS = ("#b45309", "#2563eb")


def _png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return buffer.getvalue()


def plot_histograms(models: Sequence[Mapping[str, Any] | None]) -> bytes:
    """One panel for each of passage, question and answer, with a dashed line at each model's cap."""
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    panels = figure.subplots(1, 3)
    for histograms, colour in zip(models, COLOURS[-len(models) :]):
        for axes, (part, each) in zip(panels, (histograms or {}).items()):
            longest = max(each["lengths"])
            bins = np.arange(0, longest + 2 + longest // 40, 1 + longest // 40)
            axes.hist(each["lengths"], bins, weights=each["counts"], color=colour, alpha=0.5)
            axes.axvline(each["cap"], color=colour, linestyle="--")
            axes.set_xlabel(f"{part} length in tokens")
    panels[0].set_ylabel("training questions")
    return _png(figure)


def plot_curves(models: Sequence[Sequence[Mapping[str, float]] | None]) -> bytes:
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    titles = {"loss": "loss", "gradient_norm": "gradient norm", "validation_f1": "validation F1"}
    for axes, (name, title) in zip(figure.subplots(1, 3), titles.items()):
        for curve, colour in zip(models, COLOURS[-len(models) :]):
            points = [(point["step"], point[name]) for point in curve or () if name in point]
            axes.plot(*zip(*points), color=colour, marker="o" if name == "validation_f1" else None)
        axes.set(xlabel="step", ylabel=title)
    return _png(figure)
