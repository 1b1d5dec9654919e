"""The ingest stage: checked questions, split three ways, with no test passage on the other two sides."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.check import CheckResult, Issue, check
from spanflow.qa_model.data.fingerprints import merge_fingerprints, stable_hash
from spanflow.qa_model.data.formats import Files
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.split import LEAK, SPLITS, require_usable, split

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings


@gc_paused()
def ingest(data: Files, test_data: Files, settings: IngestSettings, out: Path, mix: Files = ()) -> dict[str, Any]:
    """Write `train/`, `validation/`, `test/`, `seen.npy` and `rejected.parquet`, and return the counts."""
    checked = check(data, settings.columns)
    given = check(test_data, settings.columns, to_score=True)
    rows, learnt = split(checked, settings, given.kept.passages()[0], has_test_set=bool(test_data))
    require_usable(checked, given if test_data else None, rows, settings)
    sets = {side: checked.kept.take(rows[side]) for side in SPLITS} | ({"test": given.kept} if test_data else {})
    leaked = [checked.note(row, LEAK) for row in rows[LEAK]]
    rejected, mixed = [*checked.rejected, *given.rejected], {}
    if mix:
        earlier = check(mix, settings.columns)
        earlier.require(settings.max_rejected)
        rejected += earlier.rejected
        mixed["mixed_in_questions"] = _mix_in(earlier, sets, learnt, settings)

    for side, questions in sets.items():
        questions.write(out / side)
    np.save(out / "seen.npy", merge_fingerprints(list(learnt.values())))
    schema = dict.fromkeys(Issue._fields, pl.String)
    pl.DataFrame([*rejected, *leaked], schema, orient="row").write_parquet(out / "rejected.parquet")
    return {
        **{f"{side}_questions": len(questions) for side, questions in sets.items()},
        **{f"{side}_passages": len(set(questions.contexts)) for side, questions in sets.items()},
        "repaired": len(checked.repaired) + len(given.repaired),
        "rejected": len(rejected),
        "removed_as_test_copies": len(leaked),
        **mixed,
    }


def _mix_in(
    earlier: CheckResult, sets: dict[str, QuestionSet], learnt: dict[str, Any], settings: IngestSettings
) -> int:
    """Earlier questions keep their own sides, so that the model that they made can still be compared on its test set.

    Copies of the new data's passages are left out: they could be on another side, or have labels since corrected.
    """
    rows, known = split(earlier, settings, [*sets["test"].passages()[0], *learnt])
    count = 0
    for side in ("train", "validation"):
        offered = sorted(earlier.kept.take(rows[side]).questions, key=lambda question: stable_hash(question.text))
        taken = offered[: round(settings.mix * len(sets[side]))]
        sets[side].questions.extend(taken)
        learnt |= {question.context: known[question.context] for question in taken}
        count += len(taken)
    return count
