"""The ingest stage: check the questions and split them, keeping test passages out of train and validation."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.check import CheckResult, Issue, check
from spanflow.qa_model.data.fingerprints import merge_fingerprints, stable_hash
from spanflow.qa_model.data.formats import Files
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.split import LEAK_REASON, SPLITS, require_usable, split_questions

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings


@gc_paused()
def ingest(data: Files, test_data: Files, settings: IngestSettings, out: Path, mix: Files = ()) -> dict[str, Any]:
    """Write `train/`, `validation/`, `test/`, `seen.npy` and `rejected.parquet`, and return the counts.

    Without `test_data`, a test set is split off from `data`. `mix` is earlier data, some of which is added to train and
    validation. `seen.npy` has the fingerprints of all the train and validation passages.
    """
    checked = check(data, settings.columns)
    test = check(test_data, settings.columns, to_score=True) if test_data else None
    test_passages = test.kept.distinct_passages() if test else []
    splits = split_questions(checked, settings, held_out=test_passages, has_test_set=test is not None)
    require_usable(checked, test, splits, settings=settings)

    question_sets = {split: checked.kept.take(splits.rows[split]) for split in SPLITS}
    seen = splits.fingerprints
    repaired = len(checked.repaired)
    rejected = list(checked.rejected)
    leaked = [checked.issue(row, LEAK_REASON) for row in splits.leaked]
    if test:
        question_sets["test"] = test.kept
        repaired += len(test.repaired)
        rejected += test.rejected

    mix_counts = {}
    if mix:
        earlier = check(mix, settings.columns)
        earlier.require(settings.max_rejected)
        rejected += earlier.rejected
        mix_counts["mixed_in_questions"] = _mix_in(earlier, question_sets, seen, settings=settings)

    for split, questions in question_sets.items():
        questions.write(out / split)
    np.save(out / "seen.npy", merge_fingerprints(list(seen.values())))
    schema = dict.fromkeys(Issue._fields, pl.String)
    pl.DataFrame([*rejected, *leaked], schema, orient="row").write_parquet(out / "rejected.parquet")
    return {
        **{f"{split}_questions": len(questions) for split, questions in question_sets.items()},
        **{f"{split}_passages": len(set(questions.contexts)) for split, questions in question_sets.items()},
        "repaired": repaired,
        "rejected": len(rejected),
        "removed_as_test_copies": len(leaked),
        **mix_counts,
    }


def _mix_in(
    earlier: CheckResult, question_sets: dict[str, QuestionSet], seen: dict[str, np.ndarray], settings: IngestSettings
) -> int:
    """Add earlier questions to `question_sets`, and their passages' fingerprints to `seen`. Return how many.

    An earlier question keeps its own split, and those of the earlier test split are not used, so that a model trained
    on the earlier data can still be compared on it. Copies of the new data's passages are left out: they could be in
    another split, or have labels that were since corrected.
    """
    new_passages = [*question_sets["test"].distinct_passages(), *seen]
    earlier_splits = split_questions(earlier, settings, held_out=new_passages)
    count = 0
    for split in ("train", "validation"):
        candidates = earlier.kept.take(earlier_splits.rows[split]).questions
        candidates.sort(key=lambda question: stable_hash(question.text))
        wanted = round(settings.mix * len(question_sets[split]))
        for question in candidates[:wanted]:
            question_sets[split].questions.append(question)
            seen[question.context] = earlier_splits.fingerprints[question.context]
            count += 1
    return count
