"""Predictions for files of questions."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spanflow.data.outputs import destination
from spanflow.data.sources import readable
from spanflow.qa_model.data.formats import Columns
from spanflow.qa_model.data.formats.writers import ending
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.inference.batch import OFFICIAL, BatchPredictor
from spanflow.tasks.registry.model_ref import ModelRef


def predict(
    model: ModelRef,
    sources: Sequence[str],
    out: str,
    top_k: int,
    abstain: bool,
    columns: Columns,
    offload: Callable[[ModelRef, BatchPredictor, bool], Path | None] | None = None,
) -> dict[str, Any]:
    """`offload` may have the file written by another machine, and then says where it is."""
    if not sources:
        raise SpanflowError("There is nothing to predict: `data` names no source.")
    form = ending(out, also=[OFFICIAL])
    with destination(out, sources) as path, readable(sources, test=True) as files:
        job = BatchPredictor(files, columns, form, top_k)
        job.validate()
        written = offload(model, job, abstain) if offload else None
        if written:
            shutil.copyfile(written, path)
        else:
            job.write(model.reader(abstain, job.characters), path)
    counts = {"total": job.total, "answered": job.total - job.failed, "failed": job.failed}
    return {"model": model.label, "out": redact(out), **counts, "errors": [note._asdict() for note in job.errors]}
