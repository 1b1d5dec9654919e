"""The HTML report on one model, or on two side by side. It fills in report.html."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.metrics import describe_abstention
from spanflow.qa_model.evaluation.pages import MAX_EXAMPLES, Spans, marked_pieces, render_page
from spanflow.qa_model.evaluation.paired import PairedResults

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

    @cached_property
    def histograms_png(self) -> bytes:
        return plot_histograms([self.histograms])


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
        step = max(len(rows) // MAX_EXAMPLES, 1)
        shown_rows = rows[::step][:MAX_EXAMPLES]
        shown = [_example(questions.questions[row], row, models) for row in shown_rows]
        examples[title] = (len(rows), shown)

    plots = {}
    trade_offs = [results.precision_coverage(model.results) for model in models.values()]
    if any(map(len, trade_offs)):
        plots["Precision against coverage, as --min-score falls"] = plot_precision_coverage(trade_offs)
    curves = [model.curve for model in models.values()]
    if any(curves):
        histograms = [model.histograms for model in models.values()]
        lengths = plot_histograms(histograms) if compared else reports[0].histograms_png
        plots["Lengths in the training data (a dashed line is a length cap)"] = lengths
        plots["Training curves"] = plot_curves(curves)

    return render_page(
        "report.html",
        models=summaries,
        compared=compared,
        decision=decision,
        abstention={name: describe_abstention(summary) for name, summary in summaries.items()},
        plots={title: base64.b64encode(png).decode() for title, png in plots.items()},
        examples=examples,
    )


def _example(question: Question, row: int, models: dict[str, ModelReport]) -> dict[str, Any]:
    """Return what the template shows of one question: the answers, and the passage with each of them marked."""
    predictions = {}
    spans = {}
    for name, model in models.items():
        result = model.results.row(row, named=True)
        texts = result.get("parts") or [result["prediction"] or ""]
        predictions[name] = "; ".join(texts)
        spans[name] = _find(texts, {result["prediction"]: result["start"]}, question.context)
    gold = question.accepted[0] if question.accepted else []
    gold_starts: Sequence[int | None] = question.part_starts or (question.start,)
    spans["gold"] = _find(gold, dict(zip(gold, gold_starts)), question.context)
    pieces = marked_pieces(question.context, spans)
    return {"question": question, "gold": "; ".join(gold), "predictions": predictions, "pieces": pieces}


def _find(texts: Sequence[str], starts: Mapping[str, int | None], context: str) -> Spans:
    """Where the parts of an answer are. One whose start is not known, as in a file of predictions, is looked for."""
    spans = []
    for text in filter(None, texts):
        start = starts.get(text)
        if start is None:
            start = context.find(text)
        if start >= 0:
            spans.append((start, start + len(text)))
    return spans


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
