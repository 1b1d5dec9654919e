"""The work of `spanflow export`: writing a model out, with what the registry knows of it in its model card."""

import tempfile
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError, writing_in
from spanflow.qa_model.evaluation.metrics import ABSTENTION_SCORES
from spanflow.qa_model.inference import export
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version

_CARD_SCORES = ("f1", "exact_match", "total", *ABSTENTION_SCORES, "calibration_error", "seen_questions")


def export_model(model: ModelRef, out: Path, export_format: export.Format) -> dict[str, Any]:
    """The files are written beside `out` and moved in at the end, so a failure leaves nothing behind."""
    out = out.expanduser().resolve()
    is_empty_folder = out.is_dir() and not any(out.iterdir())
    if out.exists() and not is_empty_folder:
        raise SpanflowError(f"{out} exists and is not an empty folder. Nothing is overwritten: name another.")
    sections = _card_sections(model.version) if model.version else {}
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        writing_in(out.parent),
        model.bundle() as bundle,
        tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=out.parent) as scratch,
    ):
        staging = Path(scratch)
        export.export(bundle, staging, export_format, model.label, sections)
        out.mkdir(exist_ok=True)
        files = sorted(path.name for path in staging.iterdir())
        for name in files:
            (staging / name).rename(out / name)
    return {"model": model.label, "format": export_format, "out": str(out), "files": files}


def _card_sections(version: Version) -> dict[str, dict[str, Any]]:
    metrics = version.metrics()
    scores = {name: round(metrics[name], 2) for name in _CARD_SCORES if name in metrics}
    scores["total"] = int(metrics["total"])
    data = {}
    settings = {}
    for name, value in sorted(version.params().items()):
        if name.startswith("data."):
            data[name.removeprefix("data.")] = value
        else:
            settings[name] = value
    return {"Scores on its test set": scores, "Data": data, "Settings": settings}
