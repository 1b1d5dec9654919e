"""The ingest stage: checked questions, split three ways, with no test passage on the other two sides."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.check import Note, check
from spanflow.qa_model.data.fingerprints import fingerprints, overlapping, pooled
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.scripts import normalised
from spanflow.qa_model.data.split import SIDES, sides
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

Files = Sequence[tuple[str, Path]]


@gc_paused()
def ingest(data: Files, test_data: Files, settings: IngestSettings, out: Path) -> dict[str, Any]:
    """Write `train/`, `validation/`, `test/`, `seen.npy` and `rejected.parquet`, and return the counts."""
    checked = check(data, settings.columns)
    checked.require(settings.max_rejected)
    normal = {text: normalised(text) for text in checked.kept.passages()[0]}
    side_of = sides(checked, normal, settings)
    given = check(test_data, settings.columns, to_score=True)
    if test_data:
        given.require(settings.max_rejected)
        side_of = {text: "train" if side == "test" else side for text, side in side_of.items()}
    test_passages = given.kept.passages()[0] or [text for text, side in side_of.items() if side == "test"]

    learnt = {text: fingerprints(text, normal[text]) for text, side in side_of.items() if side != "test"}
    leaks = overlapping(list(learnt.values()), [fingerprints(text, normal.get(text)) for text in test_passages])
    for text in np.array(list(learnt), object)[leaks]:
        side_of[text] = "leak"
        del learnt[text]

    sets = {side: QuestionSet([]) for side in SIDES}
    leaked = []
    for question, origin in zip(checked.kept.questions, checked.origins):
        if side_of[question.context] == "leak":
            leaked.append(
                Note(origin.file, origin.place, question.id, "its passage, or a near copy, is in the test set")
            )
        else:
            sets[side_of[question.context]].questions.append(question)
    if test_data:
        sets["test"] = given.kept
    _require_enough(sets, len(side_of), len(leaked), len(checked.kept))

    for side, questions in sets.items():
        questions.write(out / side)
    np.save(out / "seen.npy", pooled(list(learnt.values())))
    rejected = [*checked.rejected, *given.rejected]
    schema = dict.fromkeys(Note._fields, pl.String)
    pl.DataFrame([*rejected, *leaked], schema, orient="row").write_parquet(out / "rejected.parquet")
    return {
        **{f"{side}_questions": len(questions) for side, questions in sets.items()},
        **{f"{side}_passages": len(set(questions.contexts)) for side, questions in sets.items()},
        "repaired": len(checked.repaired) + len(given.repaired),
        "rejected": len(rejected),
        "removed_as_test_copies": len(leaked),
    }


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
