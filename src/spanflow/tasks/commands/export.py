"""Exporting a model, with what the registry knows of it for its card."""

import tempfile
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference import export
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version

_SCORES = ("f1", "exact_match", "total", "calibration_error", "seen_questions")


def _sections(version: Version) -> dict[str, dict[str, Any]]:
    params, metrics = dict(sorted(version.params().items())), version.metrics()
    scores = {name: round(value, 2) for name in _SCORES if (value := metrics.get(name)) is not None}
    return {
        "Scores on its test set": scores | {"total": int(metrics["total"])},
        "Data": {name.removeprefix("data."): value for name, value in params.items() if name.startswith("data.")},
        "Settings": {name: value for name, value in params.items() if not name.startswith("data.")},
    }


def export_model(model: ModelRef, out: Path, form: export.Format) -> dict[str, Any]:
    out = out.expanduser().resolve()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise SpanflowError(f"{out} exists and is not an empty folder. Nothing is overwritten: name another.")
    sections = _sections(model.source) if isinstance(model.source, Version) else {}
    out.parent.mkdir(parents=True, exist_ok=True)
    with model.bundle() as bundle, tempfile.TemporaryDirectory(".partial", ".", out.parent) as draft:
        export.export(bundle, Path(draft), form, model.label, sections)
        out.mkdir(exist_ok=True)
        files = sorted(path.rename(out / path.name).name for path in Path(draft).iterdir())
    return {"model": model.label, "format": form, "out": str(out), "files": files}
