"""The ingest stage: check the questions and split them, keeping test passages out of train and validation."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.qa_model.data.check import CheckResult, Issue, check
from spanflow.qa_model.data.feedback import is_feedback
from spanflow.qa_model.data.fingerprints import stable_hash
from spanflow.qa_model.data.formats import Files, columns_of
from spanflow.qa_model.data.passages import HashedPassage
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.split import BIASED_REASON, LEAK_REASON, OVERRULED_REASON, require_usable, split_questions
from spanflow.qa_model.data.split_record import SPLITS, SplitRecord

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

log = logging.getLogger(__name__)


@gc_paused()
def ingest(
    data: Files,
    test_data: Files,
    settings: IngestSettings,
    out: Path,
    mix: Files = (),
    learnt: SplitRecord | None = None,
) -> dict[str, Any]:
    """Write `train/`, `validation/`, `test/`, `seen.npy`, `rejected.parquet` and SPLITS_FILE, and return the counts.

    Without `test_data`, a test set is split off from `data`. `mix` is earlier data, some of which is added to train and
    validation. `seen.npy` has the fingerprints of all the train and validation passages. `learnt` is the record of the
    model's earlier versions, whose splits are kept. SPLITS_FILE is that record with this data added.
    """
    learnt = learnt or SplitRecord()
    checked = check(data, columns_of(settings))
    test = check(test_data, columns_of(settings), to_score=True) if test_data else None
    test_passages = test.kept.distinct_passages() if test else []
    splits = split_questions(checked, settings, held_out=test_passages, has_test_set=test is not None, earlier=learnt)
    require_usable(checked, test, splits, settings=settings)

    question_sets = {split: checked.kept.take(splits.rows[split]) for split in SPLITS}
    passages = splits.passages
    repaired = len(checked.repaired)
    rejected = list(checked.rejected)
    leaked = [checked.issue(row, LEAK_REASON) for row in splits.leaked]
    left_out = [checked.issue(row, reason) for row, reason in splits.left_out.items()]
    overruled = [checked.issue(row, OVERRULED_REASON) for row in splits.overruled]
    if test:
        question_sets["test"] = test.kept
        repaired += len(test.repaired)
        rejected += test.rejected
    if any(map(is_feedback, question_sets["test"].questions)):
        log.warning(
            "ingest: the test set has feedback, which callers chose by what the served model said, so the scores and "
            "the gate are biased. Add labels that were drawn at random, as some of those from `spanflow suggest` are."
        )

    own_questions = {(question.text, question.context) for question in question_sets["train"].questions}
    biased = sum(issue.reason == BIASED_REASON for issue in left_out)
    rare_counts = {
        "removed_as_overlaps": len(left_out) - biased,
        "kept_out_of_test": biased,
        "corrected_by_feedback": len(overruled),
        "in_several_parts": checked.counts()["in_several_parts"],
        "parts_or_alternatives": len(checked.could_be_parts),
    }
    optional_counts = {name: count for name, count in rare_counts.items() if count}
    if mix:
        earlier = check(mix, columns_of(settings))
        earlier.require(settings.max_rejected)
        rejected += earlier.rejected
        optional_counts["mixed_in_questions"] = _mix_in(earlier, question_sets, passages, learnt, settings)

    for split, questions in question_sets.items():
        if split != "test":  # only the gate's slices read the other columns, and an edit to one must not retrain
            questions = questions.without_extras()
        questions.write(out / split)
    recorded = ("train", "validation") if test else SPLITS  # whoever gives a test set may train on it later
    placed = [(passages[text], split) for split in recorded for text in question_sets[split].distinct_passages()]
    used = [(each.text, passages[each.context]) for split in recorded for each in question_sets[split].questions]
    record = SplitRecord.of(placed, shares=(settings.validation, settings.test), questions=used)
    np.save(out / "seen.npy", record.learnt)
    learnt.followed_by(record).save(out / SPLITS_FILE)
    schema = dict.fromkeys(Issue._fields, pl.String)
    issues = [*rejected, *leaked, *left_out, *overruled]
    pl.DataFrame(issues, schema, orient="row").write_parquet(out / "rejected.parquet")
    return {
        **{f"{split}_questions": len(questions) for split, questions in question_sets.items()},
        **{f"{split}_passages": len(set(questions.contexts)) for split, questions in question_sets.items()},
        "own_train_questions": len(own_questions),  # with no copies, and none from `mix`
        "repaired": repaired,
        "rejected": len(rejected),
        "removed_as_test_copies": len(leaked),
        **optional_counts,
    }


def _mix_in(
    earlier: CheckResult,
    question_sets: dict[str, QuestionSet],
    passages: dict[str, HashedPassage],
    learnt: SplitRecord,
    settings: IngestSettings,
) -> int:
    """Add earlier questions to `question_sets`, and their passages to `passages`. Return how many.

    An earlier question keeps its own split, and those of the earlier test split are not used, so that a model trained
    on the earlier data can still be compared on it. Copies of the new data's passages are left out: they could be in
    another split, or have labels that were since corrected.
    """
    new_passages = [text for questions in question_sets.values() for text in questions.distinct_passages()]
    earlier_splits = split_questions(earlier, settings, held_out=new_passages, earlier=learnt, complete=False)
    count = 0
    for split in ("train", "validation"):
        candidates = earlier.kept.take(earlier_splits.rows[split]).questions
        candidates.sort(key=lambda question: stable_hash(question.text))
        wanted = round(settings.mix * len(question_sets[split]))
        for question in candidates[:wanted]:
            question_sets[split].questions.append(question)
            passages[question.context] = earlier_splits.passages[question.context]
            count += 1
    return count
