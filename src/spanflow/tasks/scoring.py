"""Scoring a model on any source. It only reads: it needs no workspace, and makes none."""

import logging
from collections.abc import Sequence
from typing import Any

from spanflow.qa_model.data.check import Checked, check
from spanflow.qa_model.data.formats import Columns
from spanflow.tasks.models import Model
from spanflow.tasks.sources import readable

log = logging.getLogger(__name__)


def questions_to_score(sources: Sequence[str], columns: Columns) -> Checked:
    with readable(sources, test=True) as files:
        checked = check(files, columns, to_score=True)
    checked.require(0.5, "half")
    if checked.rejected:
        log.warning("%d questions cannot be scored. `spanflow check` says why.", len(checked.rejected))
    return checked


def evaluate_model(model: Model, sources: Sequence[str], columns: Columns) -> dict[str, Any]:
    from spanflow.qa_model.evaluation.examine import examine

    checked = questions_to_score(sources, columns)
    _, scores, cost = examine(model.reader(abstain=checked.kept.has_unanswerable), checked.kept)
    return {"model": model.label, **scores, **cost, "rejected": len(checked.rejected)}
