"""Building an ensemble's bundle. Nothing is trained, but its threshold and calibration are fitted like any model's."""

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
    """Write `out/bundle` with a copy of each member, and return its validation F1 and its number of parameters.

    It is validated on at most `limit` questions of the split in `validation`.
    """
    members = [Reader.load(bundle, device, full=False) for bundle in bundles]
    ensemble = Ensemble(members, replace(members[0].config, decoder="consensus"))
    questions = QuestionSet.read(validation, limit)
    scores, reader_config = validate(ensemble, questions)

    for number, bundle in enumerate(bundles):
        shutil.copytree(bundle, out / "bundle" / MEMBERS / str(number))
    passages, _ = questions.passages()
    seen = merge_fingerprints([fingerprints(passage) for passage in passages])
    metadata = BundleMetadata(ENSEMBLE, reader_config, origin={"members": len(bundles)})
    metadata.save(out / "bundle", seen, bundles)

    _, parameters = ensemble.describe()
    return {"best_validation_f1": scores.mean_f1, "parameters": parameters}
