"""Splitting questions into train, validation and test, so that no text is in two and none moves as the data grows."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spanflow.qa_model.data.assignment import MIN_PASSAGES, Graph, assign_splits, hashed_splits, not_test
from spanflow.qa_model.data.check import CheckResult
from spanflow.qa_model.data.feedback import is_feedback, overruled_rows
from spanflow.qa_model.data.fingerprints import overlapping
from spanflow.qa_model.data.formats.review import UNSURE, chosen_as
from spanflow.qa_model.data.overlaps import overlap_graph
from spanflow.qa_model.data.passages import HashedPassage, hash_passages
from spanflow.qa_model.data.split_record import SPLITS, Past, SplitRecord
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

log = logging.getLogger(__name__)

LEAK_REASON = "its passage, or a near copy, is in the test set"
BIASED_REASON = "it is feedback or was chosen for being hard, so it is no fair test, and its passage is in the test set"
OVERRULED_REASON = "feedback has corrected its answer"
_VALIDATION_LEAK_REASON = "its passage shares text with one in the validation set"
_EARLIER_TEST_REASON = "its passage is in the test set of an earlier version"
# If more of the training passages look like copies of the validation ones, they only have a template in common.
_MAX_COPY_SHARE = 0.25


class Splits(NamedTuple):
    """Where each of the kept questions of a `CheckResult` went, by its row number."""

    rows: dict[str, list[int]]  # for each of SPLITS
    leaked: list[int]  # in no split, because the passage overlaps a test or held-out passage
    overruled: list[int]  # in no split, because a correction is learnt in its place
    left_out: dict[int, str]  # the other rows that are in no split, each with the reason
    passages: dict[str, HashedPassage]  # by their text


def split_questions(
    checked: CheckResult,
    settings: IngestSettings,
    held_out: Sequence[str] = (),
    has_test_set: bool = False,
    earlier: SplitRecord | None = None,
    complete: bool = True,
) -> Splits:
    """Split the kept questions. Passages that overlap the test split or `held_out` are left out of the other two.

    With `has_test_set`, the test set comes from elsewhere, and what would be the test split goes to train. A passage
    that is in the `earlier` record keeps its split, unless the splits must be `complete` and one would be empty.
    Feedback is tested on only if nothing else can be.
    """
    passages, index_of = hash_passages(checked.kept.distinct_passages())
    outside, _ = hash_passages(held_out)
    everything = [*passages, *outside]
    graph = overlap_graph([passage.words for passage in everything])
    held_out_splits = ("validation",) if has_test_set else ("test", "validation")
    questions = checked.kept.questions
    feedback = {row for row, question in enumerate(questions) if is_feedback(question)}
    overruled = overruled_rows(questions, index_of)

    def split_with(pasts: Sequence[Past], untested: Collection[int] = feedback) -> Splits:
        hashed = hashed_splits(checked, passages, index_of, pasts, settings)
        if has_test_set:
            hashed = list(map(not_test, hashed))
        elif untested and settings.split_by != "document":
            testable = {index_of[each.context] for row, each in enumerate(questions) if row not in untested}
            hashed = [split if index in testable else not_test(split) for index, split in enumerate(hashed)]
        required = held_out_splits if complete and settings.split_by != "document" else ()
        splits = assign_splits(passages, hashed, pasts, graph, required)
        reasons = _reasons_to_leave_out(everything, [*splits, *["test"] * len(outside)], graph)
        if has_test_set:
            reasons |= {index: _EARLIER_TEST_REASON for index, split in enumerate(splits) if split == "test"}

        by_text = {text: passages[index] for text, index in index_of.items()}
        result = Splits({split: [] for split in SPLITS}, leaked=[], overruled=[], left_out={}, passages=by_text)
        for row, question in enumerate(questions):
            index = index_of[question.context]
            if reasons.get(index) == LEAK_REASON:
                result.leaked.append(row)
            elif index in reasons:
                result.left_out[row] = reasons[index]
            elif splits[index] == "test" and (row in untested or chosen_as(question.extras) == UNSURE):
                result.left_out[row] = BIASED_REASON
            elif splits[index] != "test" and row in overruled:
                result.overruled.append(row)
            else:
                result.rows[splits[index]].append(row)
        if untested and complete and not has_test_set and not result.rows["test"]:
            return split_with(pasts, untested=())
        return result

    if not earlier:
        return split_with([Past()] * len(passages))
    result = split_with(_pasts(passages, earlier, settings))
    empty = [split for split in ("train", *held_out_splits) if not result.rows[split]]
    if not (complete and empty):
        return result
    fresh = split_with([Past()] * len(passages))
    if fresh.rows[empty[0]]:
        log.warning(
            "ingest: the splits of earlier versions leave no passage for %s, so the data is split afresh. "
            "The gate leaves out the test passages that either model has learnt.",
            empty[0],
        )
    return fresh


def require_usable(checked: CheckResult, test: CheckResult | None, splits: Splits, settings: IngestSettings) -> None:
    """Raise SpanflowError if too many questions were rejected or overlap the test set, or if a split is empty."""
    checked.require(settings.max_rejected)
    if test:
        test.require(settings.max_rejected)
    if test and (unsure := _count_unsure(test)):
        raise SpanflowError(
            f"{unsure:,} of the test questions were chosen by `spanflow suggest` for being hard, so they would give a "
            "score that is too low. Give that file to --data, which tests on only the rows that were drawn at random."
        )
    if 2 * len(splits.leaked) > len(checked.kept):
        raise SpanflowError(
            f"{len(splits.leaked):,} of the {len(checked.kept):,} training questions are on passages of the test set, "
            "or on near copies of them, which leaves too little to train on. Give a test set of other passages."
        )
    required = ("train", "validation") if test else SPLITS
    empty = [split for split in required if not splits.rows[split]]
    if "test" in empty and _count_unsure(checked):
        raise SpanflowError(
            "No question is left for the test set, as those that `spanflow suggest` chose for being hard are never "
            "tested on. Review some rows whose chosen_as is 'random', or give your earlier labels to --data as well."
        )
    if empty:
        passage_count = len(checked.kept.distinct_passages())
        raise SpanflowError(
            f"The data is too small to split: its {passage_count} distinct passage(s) leave none for "
            f"{' or '.join(empty)}. Add passages ({MIN_PASSAGES} are usually enough), "
            "or change ingest.validation and ingest.test."
        )


def _count_unsure(checked: CheckResult) -> int:
    return sum(chosen_as(question.extras) == UNSURE for question in checked.kept.questions)


def _pasts(passages: Sequence[HashedPassage], earlier: SplitRecord, settings: IngestSettings) -> list[Past]:
    """The past of each passage. A new `ingest.validation` divides the learnt ones again, which leaks nothing."""
    pasts = earlier.look_up(passages)
    validation, test = earlier.shares or (settings.validation, settings.test)
    if test != settings.test:
        log.warning("ingest: ingest.test applies only to new passages. To split all of them again, use another --name.")
    if validation != settings.validation:
        return [Past(learnt=True) if past.learnt else past for past in pasts]
    return pasts


def _reasons_to_leave_out(passages: Sequence[HashedPassage], splits: Sequence[str], graph: Graph) -> dict[int, str]:
    """Where passages in two splits share text, the test one stays, or failing that the validation one."""
    reasons: dict[int, str] = {}
    for protected, others, reason in (
        ("test", ("train", "validation"), LEAK_REASON),
        ("validation", ("train",), _VALIDATION_LEAK_REASON),
    ):
        staying = [index for index, split in enumerate(splits) if split == protected and index not in reasons]
        candidates = [index for index, split in enumerate(splits) if split in others and index not in reasons]
        neighbours = {other for index in staying for other in graph.get(index, ())}
        is_copy = overlapping(
            [passages[index].fingerprints for index in candidates], [passages[index].fingerprints for index in staying]
        )
        if protected == "validation" and is_copy.sum() > _MAX_COPY_SHARE * len(candidates):
            is_copy[:] = False
        reasons |= {index: reason for index, copy in zip(candidates, is_copy) if copy or index in neighbours}
    return reasons
