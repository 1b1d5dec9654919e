"""Checking and scoring that only read: they need no workspace, and make none."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from spanflow.qa_model.data.check import Checked, check
from spanflow.tasks.models import Model
from spanflow.tasks.sources import readable

log = logging.getLogger(__name__)
Columns = Mapping[str, str] | None


def questions_to_score(sources: Sequence[str], columns: Columns) -> Checked:
    with readable(sources, test=True) as files:
        checked = check(files, columns, to_score=True)
    checked.require(most_rejected=0.5)
    if checked.rejected:
        log.warning("%d questions cannot be scored. `spanflow check` says why.", len(checked.rejected))
    return checked


def evaluate_model(model: Model, sources: Sequence[str], columns: Columns) -> dict[str, Any]:
    from spanflow.qa_model.evaluation.examine import examine

    checked = questions_to_score(sources, columns)
    _, scores, cost = examine(model.reader(abstain=not all(checked.kept.answers)), checked.kept)
    return {"model": model.label, **scores, **cost, "rejected": len(checked.rejected)}
