"""Predictions for files of questions."""

from collections.abc import Sequence
from typing import Any

from spanflow.qa_model.data.formats import Columns
from spanflow.qa_model.data.sheets import ending
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.predicting import OFFICIAL, Predicting
from spanflow.tasks.destination import destination
from spanflow.tasks.models import Model
from spanflow.tasks.sources import readable


def predict(
    model: Model, sources: Sequence[str], out: str, top_k: int, abstain: bool, columns: Columns
) -> dict[str, Any]:
    if not sources:
        raise SpanflowError("There is nothing to predict: `data` names no source.")
    form = ending(out, also=[OFFICIAL])
    with destination(out, sources) as path, readable(sources, test=True) as files:
        job = Predicting(files, columns, form, top_k)
        job.survey()
        job.write(model.reader(abstain), path)
    counts = {"total": job.total, "answered": job.total - job.failed, "failed": job.failed}
    return {"model": model.label, "out": redact(out), **counts, "errors": [note._asdict() for note in job.errors]}
