"""Length histograms and training curves, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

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
