"""Predictions for files of questions. The output appears whole or not at all, here or at a URL such as s3://."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.sheets import ending
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.files import replacing
from spanflow.qa_model.predicting import OFFICIAL, Predicting
from spanflow.tasks.models import Model
from spanflow.tasks.scoring import Columns
from spanflow.tasks.sources import readable, remote_errors, require_apart

log = logging.getLogger(__name__)
_SECONDS_BETWEEN = 15


@contextmanager
def _destination(out: str) -> Iterator[Path]:
    if "://" not in out:
        path = Path(out).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            yield draft
        return
    import fsspec

    with remote_errors(out, "write"):
        system, place = fsspec.url_to_fs(out)
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch) / "predictions"
        with remote_errors(out, "write"):
            system.put_file(f"{scratch}/predictions", place)


def predict(
    model: Model, sources: Sequence[str], out: str, top_k: int = 1, abstain: bool = False, columns: Columns = None
) -> dict[str, Any]:
    if not sources:
        raise SpanflowError("There is nothing to predict: `data` names no source.")
    form, done, said_at = ending(out, also=[OFFICIAL]), 0, time.monotonic()

    def advance(rows: int) -> None:
        nonlocal done, said_at
        done += rows
        if time.monotonic() - said_at > _SECONDS_BETWEEN:
            log.info("predict: %s of %s questions.", f"{done:,}", f"{job.total:,}")
            said_at = time.monotonic()

    require_apart(out, sources)
    with readable(sources, test=True) as files, _destination(out) as path:
        job = Predicting(files, columns, form, top_k)
        job.survey()
        job.write(model.reader(abstain), path, advance)
    counts = {"total": job.total, "answered": job.total - job.failed, "failed": job.failed}
    return {"model": model.label, "out": redact(out), **counts, "errors": [note._asdict() for note in job.errors]}
