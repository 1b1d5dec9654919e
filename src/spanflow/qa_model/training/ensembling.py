"""Making one bundle of several. Nothing is trained, but its threshold and calibration are fitted like any model's."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanflow.qa_model.bundle import ENSEMBLE, MEMBERS, BundleMetadata
from spanflow.qa_model.data.fingerprints import fingerprints, merge_fingerprints
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.inference.reader import Ensemble, Reader
from spanflow.qa_model.training.validation import validate


def write_ensemble(bundles: Sequence[Path], validation: Path, limit: int, device: str, out: Path) -> dict[str, Any]:
    members = [Reader.load(bundle, device, full=False) for bundle in bundles]
    reading = replace(members[0].reading, decoder="consensus")
    questions = QuestionSet.read(validation, limit)
    marks, reading = validate(ensemble := Ensemble(members, reading), questions)
    for at, bundle in enumerate(bundles):
        shutil.copytree(bundle, out / "bundle" / MEMBERS / str(at))
    seen = merge_fingerprints(list(map(fingerprints, questions.passages()[0])))
    BundleMetadata(ENSEMBLE, reading, {"members": len(bundles)}).save(out / "bundle", seen, bundles)
    return {"best_validation_f1": marks.mean_f1, "parameters": ensemble.describe()[1]}
