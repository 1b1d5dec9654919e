"""The ingest stage: checked questions, split three ways, with no test passage on the other two sides."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.check import Checked, Note, check
from spanflow.qa_model.data.fingerprints import pooled, stable_hash
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.split import LEAK, SIDES, split
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

Files = Sequence[tuple[str, Path]]


@gc_paused()
def ingest(data: Files, test_data: Files, settings: IngestSettings, out: Path, mix: Files = ()) -> dict[str, Any]:
    """Write `train/`, `validation/`, `test/`, `seen.npy` and `rejected.parquet`, and return the counts."""
    checked = check(data, settings.columns)
    checked.require(settings.max_rejected)
    given = check(test_data, settings.columns, to_score=True)
    if test_data:
        given.require(settings.max_rejected)
    rows, learnt = split(checked, settings, given.kept.passages()[0], has_test_set=bool(test_data))
    sets = {side: checked.kept.take(rows[side]) for side in SIDES} | ({"test": given.kept} if test_data else {})
    leaked = [checked.note(row, LEAK) for row in rows[LEAK]]
    _require_enough(sets, len(checked.kept.passages()[0]), len(leaked), len(checked.kept))
    rejected, mixed = [*checked.rejected, *given.rejected], {}
    if mix:
        earlier = check(mix, settings.columns)
        earlier.require(settings.max_rejected)
        rejected += earlier.rejected
        mixed["mixed_in_questions"] = _mix_in(earlier, sets, learnt, settings)

    for side, questions in sets.items():
        questions.write(out / side)
    np.save(out / "seen.npy", pooled(list(learnt.values())))
    schema = dict.fromkeys(Note._fields, pl.String)
    pl.DataFrame([*rejected, *leaked], schema, orient="row").write_parquet(out / "rejected.parquet")
    return {
        **{f"{side}_questions": len(questions) for side, questions in sets.items()},
        **{f"{side}_passages": len(set(questions.contexts)) for side, questions in sets.items()},
        "repaired": len(checked.repaired) + len(given.repaired),
        "rejected": len(rejected),
        "removed_as_test_copies": len(leaked),
        **mixed,
    }


def _mix_in(earlier: Checked, sets: dict[str, QuestionSet], learnt: dict[str, Any], settings: IngestSettings) -> int:
    """Earlier questions keep their own sides, so that the model that they made can still be compared on its test set.

    A passage of the new data stays as that has it, which may be with corrected labels.
    """
    rows, known = split(earlier, settings, sets["test"].passages()[0])
    own, count = set(learnt), 0
    for side in ("train", "validation"):
        offered = [each for each in earlier.kept.take(rows[side]).questions if each.context not in own]
        offered.sort(key=lambda question: stable_hash(question.text))
        taken = offered[: round(settings.mix * len(sets[side]))]
        sets[side].questions.extend(taken)
        learnt |= {question.context: known[question.context] for question in taken}
        count += len(taken)
    return count


def _require_enough(sets: dict[str, QuestionSet], passages: int, leaked: int, total: int) -> None:
    if 2 * leaked > total:
        raise SpanflowError(
            f"{leaked:,} of the {total:,} training questions are on passages of the test set, or on near copies of "
            "them, which leaves too little to train on. Give a test set of other passages."
        )
    if empty := [side for side, questions in sets.items() if not questions]:
        raise SpanflowError(
            f"The data is too small to split: its {passages} distinct passage(s) leave none for {' or '.join(empty)}. "
            "Add passages (some 30 are enough), or change ingest.validation and ingest.test."
        )
