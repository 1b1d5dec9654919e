"""The HTML report on one model, or on two side by side. It fills in report.html, has no script and fetches nothing."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.metrics import describe_abstention
from spanflow.qa_model.evaluation.paired import PairedResults

_TEMPLATE = Path(__file__).with_name("report.html")
_MAX_EXAMPLES = 25  # in each group of questions
_CONTEXT_CHARACTERS = 300  # how much of the passage is shown before and after an answer
_COLOURS = ("#b45309", "#2563eb")  # of models A and B, as in the template. A model that is shown alone is B.
_HISTOGRAM_BINS = 40  # at most, roughly
_MAX_MARKED_POINTS = 50
_CURVE_LABELS = {"loss": "loss", "gradient_norm": "gradient norm", "validation_f1": "validation F1"}


@dataclass(frozen=True)
class ModelReport:
    """What the report shows of one model. For a file of predictions, only the label and the results are known."""

    label: str
    results: pl.DataFrame
    cost: dict[str, Any] = field(default_factory=dict)  # its speed and size
    settings: dict[str, str] = field(default_factory=dict)  # its MLflow parameters: settings and data
    histograms: dict[str, Any] | None = None  # of the token lengths in its training data
    curve: list[dict[str, float]] | None = None  # its training metrics, by step

    def summary(self) -> dict[str, Any]:
        return {"label": self.label, **results.summary(self.results), **self.cost}


class GateDecision(NamedTuple):
    """What the gate decided about model B, for the top of the page."""

    promoted: bool
    reason: str


def comparison(a: ModelReport, b: ModelReport, own_slices: pl.DataFrame | None = None) -> dict[str, Any]:
    """Return the paired comparison of two models, a summary of each, and the settings in which they differ.

    Questions on passages that either has learnt are left out, and counted. If that is all of them, the result is empty.
    """
    unseen = PairedResults(a.results, b.results, pl.DataFrame(own_slices)).unseen()
    if not unseen.passages:
        return {}
    differing_settings = {}
    if a.settings and b.settings:
        for name in sorted(a.settings | b.settings):
            if a.settings.get(name) != b.settings.get(name):
                differing_settings[name] = [a.settings.get(name), b.settings.get(name)]
    return {
        **unseen.summary(),
        "left_out": len(a.results) - len(unseen.a),
        "a": replace(a, results=unseen.a).summary() | {"seen_questions": results.seen_questions(a.results)},
        "b": replace(b, results=unseen.b).summary() | {"seen_questions": results.seen_questions(b.results)},
        "differs": differing_settings,
    }


def render(
    questions: QuestionSet,
    reports: list[ModelReport],
    compared: dict[str, Any] | None = None,
    decision: GateDecision | None = None,
) -> str:
    """Return the HTML for one model, or for two. With two, `compared` must be their `comparison`."""
    if compared:
        a, b = reports
        pair = PairedResults(a.results, b.results)
        questions = questions.take((~pair.seen).arg_true())
        pair = pair.unseen()
        models = {"a": replace(a, results=pair.a), "b": replace(b, results=pair.b)}
        summaries = {"a": compared["a"], "b": compared["b"]}
        changes = pair.changes()
        rows_by_group = {
            change.title(): rows for change, rows in changes.items() if rows or change in ("fixed", "broken")
        }
    else:
        (model,) = reports
        models = {"b": model}
        summaries = {"b": model.summary()}
        rows_by_group = {"Wrong": (model.results["exact_match"] == 0).arg_true().to_list()}

    examples = {}
    for title, rows in rows_by_group.items():
        step = max(len(rows) // _MAX_EXAMPLES, 1)
        shown_rows = rows[::step][:_MAX_EXAMPLES]
        shown = [_example(questions.questions[row], row, models) for row in shown_rows]
        examples[title] = (len(rows), shown)

    plots = {}
    trade_offs = [results.precision_coverage(model.results) for model in models.values()]
    if any(map(len, trade_offs)):
        plots["Precision against coverage, as --min-score falls"] = plot_precision_coverage(trade_offs)
    curves = [model.curve for model in models.values()]
    if any(curves):
        histograms = [model.histograms for model in models.values()]
        plots["Lengths in the training data (a dashed line is a length cap)"] = plot_histograms(histograms)
        plots["Training curves"] = plot_curves(curves)

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
    return template.render(
        models=summaries,
        compared=compared,
        decision=decision,
        abstention={name: describe_abstention(summary) for name, summary in summaries.items()},
        plots={title: base64.b64encode(png).decode() for title, png in plots.items()},
        examples=examples,
    )


def _example(question: Question, row: int, models: dict[str, ModelReport]) -> dict[str, Any]:
    """Return what the template shows of one question: the predictions, and the passage with each answer marked."""
    predictions = {}
    answers = {}
    for name, model in models.items():
        result = model.results.row(row, named=True)
        predictions[name] = result["prediction"]
        answers[name] = (result["prediction"], result["start"])
    if question.answers:
        answers["gold"] = (question.answers[0], question.start)

    spans = {}
    for name, (text, start) in answers.items():
        if not text:
            continue
        if start is None:  # a file of predictions has no offsets
            start = question.context.find(text)
        if start >= 0:
            spans[name] = (start, start + len(text))
    return {"question": question, "predictions": predictions, "pieces": _split_at_spans(question.context, spans)}


def _split_at_spans(context: str, spans: dict[str, tuple[int, int]]) -> list[tuple[str, str]]:
    """Cut a passage at the edges of the spans, and return each piece with the names of the spans that cover it.

    The names are joined by spaces, to serve as CSS classes. A long piece that no span covers is shortened.
    """
    edges = {0, len(context)}
    for span in spans.values():
        edges.update(span)
    pieces = []
    for start, end in pairwise(sorted(edges)):
        text = context[start:end]
        names = [name for name, (span_start, span_end) in spans.items() if span_start <= start < span_end]
        if not names and len(text) > 2 * _CONTEXT_CHARACTERS:
            after_previous_span = text[:_CONTEXT_CHARACTERS] if start > 0 else ""
            before_next_span = text[-_CONTEXT_CHARACTERS:] if end < len(context) else ""
            text = f"{after_previous_span} … {before_next_span}"
        pieces.append((text, " ".join(names)))
    return pieces


def plot_precision_coverage(models: Sequence[pl.DataFrame]) -> bytes:
    """Return a PNG of one or two models' `precision_coverage`, with the `--min-score` of each point beside it."""
    figure = Figure(figsize=(10, 3), layout="constrained")
    precision_axes, score_axes = figure.subplots(nrows=1, ncols=2, sharex=True)
    for curve, colour in zip(models, _COLOURS[-len(models) :]):
        marker = "." if len(curve) < _MAX_MARKED_POINTS else None
        precision_axes.plot(curve["coverage"], curve["precision"], color=colour, marker=marker, clip_on=False)
        score_axes.plot(curve["coverage"], curve["min_score"], color=colour, marker=marker, clip_on=False)
    coverage = "coverage: % of the questions answered"
    precision_axes.set(xlabel=coverage, ylabel="precision: F1 of those answers", xlim=(0, 100), ylim=(0, 100))
    score_axes.set(xlabel=coverage, ylabel="--min-score for that coverage", ylim=(0, 1))
    for axes in figure.axes:
        axes.grid(color="#e5e7eb")
    return _to_png(figure)


def plot_histograms(models: Sequence[Mapping[str, Any] | None]) -> bytes:
    """Return a PNG of the passage, question and answer lengths of one or two models, with each cap dashed."""
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    panels = figure.subplots(nrows=1, ncols=3)
    for histograms, colour in zip(models, _COLOURS[-len(models) :]):
        if not histograms:
            continue
        for axes, (part, histogram) in zip(panels, histograms.items()):
            longest = max(histogram["lengths"])
            bin_width = 1 + longest // _HISTOGRAM_BINS
            bin_edges = np.arange(0, longest + bin_width + 1, bin_width)
            axes.hist(histogram["lengths"], bin_edges, weights=histogram["counts"], color=colour, alpha=0.5)
            axes.axvline(histogram["cap"], color=colour, linestyle="--")
            axes.set_xlabel(f"{part} length in tokens")
    panels[0].set_ylabel("training questions")
    return _to_png(figure)


def plot_curves(models: Sequence[Sequence[Mapping[str, float]] | None]) -> bytes:
    """Return a PNG of the loss, gradient norm and validation F1 of one or two models, by step."""
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    panels = figure.subplots(nrows=1, ncols=3)
    for axes, (metric, label) in zip(panels, _CURVE_LABELS.items()):
        marker = "o" if metric == "validation_f1" else None  # it may have only one point
        for curve, colour in zip(models, _COLOURS[-len(models) :]):
            points = [point for point in curve or () if metric in point]
            steps = [point["step"] for point in points]
            values = [point[metric] for point in points]
            axes.plot(steps, values, color=colour, marker=marker)
        axes.set(xlabel="step", ylabel=label)
    return _to_png(figure)


def _to_png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return buffer.getvalue()
