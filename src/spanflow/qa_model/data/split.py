"""Splitting questions into train, validation and test by a stable hash, so that none moves as the data grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spanflow.qa_model.data.check import CheckResult
from spanflow.qa_model.data.fingerprints import fingerprints, overlapping, stable_hash
from spanflow.qa_model.data.text import normalised
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

SPLITS = ("train", "validation", "test")
LEAK_REASON = "its passage, or a near copy, is in the test set"


class Splits(NamedTuple):
    """Where each of the kept questions of a `CheckResult` went, by its row number."""

    rows: dict[str, list[int]]  # for each of SPLITS
    leaked: list[int]  # in no split, because the passage overlaps a test or held-out passage
    fingerprints: dict[str, np.ndarray]  # of each train and validation passage, by its text


def split_questions(
    checked: CheckResult, settings: IngestSettings, held_out: Sequence[str] = (), has_test_set: bool = False
) -> Splits:
    """Split the kept questions. Passages that overlap the test split or `held_out` are left out of the other two.

    With `has_test_set`, the test set comes from elsewhere, and what would be the test split goes to train.
    """
    normalised_of = {passage: normalised(passage) for passage in checked.kept.distinct_passages()}
    split_of = _assign_passages(checked, normalised_of, settings)

    held_out = list(held_out)
    seen = {}
    for passage, split in split_of.items():
        if split == "test" and not has_test_set:
            held_out.append(passage)
        else:
            seen[passage] = fingerprints(passage, normalised_of[passage])

    held_out_fingerprints = [fingerprints(passage, normalised_of.get(passage)) for passage in held_out]
    is_leaked = overlapping(list(seen.values()), held_out_fingerprints)
    leaked_passages = {passage for passage, leaks in zip(seen, is_leaked) if leaks}
    for passage in leaked_passages:
        del seen[passage]

    rows: dict[str, list[int]] = {split: [] for split in SPLITS}
    leaked = []
    for row, question in enumerate(checked.kept.questions):
        split = split_of[question.context]
        if question.context in leaked_passages:
            leaked.append(row)
        elif split == "test" and has_test_set:
            rows["train"].append(row)
        else:
            rows[split].append(row)
    return Splits(rows=rows, leaked=leaked, fingerprints=seen)


def require_usable(checked: CheckResult, test: CheckResult | None, splits: Splits, settings: IngestSettings) -> None:
    """Raise SpanflowError if too many questions were rejected or overlap the test set, or if a split is empty."""
    checked.require(settings.max_rejected)
    if test:
        test.require(settings.max_rejected)
    if 2 * len(splits.leaked) > len(checked.kept):
        raise SpanflowError(
            f"{len(splits.leaked):,} of the {len(checked.kept):,} training questions are on passages of the test set, "
            "or on near copies of them, which leaves too little to train on. Give a test set of other passages."
        )
    required = ("train", "validation") if test else SPLITS
    empty = [split for split in required if not splits.rows[split]]
    if empty:
        passage_count = len(checked.kept.distinct_passages())
        raise SpanflowError(
            f"The data is too small to split: its {passage_count} distinct passage(s) leave none for "
            f"{' or '.join(empty)}. Add passages (some 30 are enough), or change ingest.validation and ingest.test."
        )


def _assign_passages(checked: CheckResult, normalised_of: dict[str, str], settings: IngestSettings) -> dict[str, str]:
    """The split of each distinct passage: its document's if the file is split by document, and else its own."""
    document_splits = _assign_documents(checked, settings)
    split_of: dict[str, str] = {}
    split_of_hash: dict[float, str] = {}  # copies that differ only in case, spacing or punctuation follow the first
    for question, origin in zip(checked.kept.questions, checked.origins):
        if question.context in split_of:
            continue
        normalised_passage = normalised_of[question.context]
        split = document_splits.get((origin.file, origin.document))
        if split is None:
            split = _hash_to_split(normalised_passage, settings)
        split_of[question.context] = split_of_hash.setdefault(stable_hash(normalised_passage), split)
    return split_of


def _assign_documents(checked: CheckResult, settings: IngestSettings) -> dict[tuple[str, str | None], str]:
    """The split of each (file, document), for the files that are split by document.

    With `split_by="auto"`, those are the files whose documents reach all three splits. Otherwise an export that gives
    one title to everything would land whole in one split.
    """
    if settings.split_by == "passage":
        return {}
    split_of: dict[tuple[str, str | None], str] = {}
    splits_reached = defaultdict(set)
    for file, document in {(origin.file, origin.document) for origin in checked.origins}:
        if document:
            split_of[file, document] = _hash_to_split(document, settings)
            splits_reached[file].add(split_of[file, document])
    if settings.split_by == "document":
        return split_of
    complete_files = {file for file, reached in splits_reached.items() if len(reached) == len(SPLITS)}
    return {(file, document): split for (file, document), split in split_of.items() if file in complete_files}


def _hash_to_split(text: str, settings: IngestSettings) -> str:
    """The split for a hash of `text`. Test and validation take opposite ends, so resizing one never moves the other."""
    position = stable_hash(text)
    if position < settings.test:
        return "test"
    if position >= 1 - settings.validation:
        return "validation"
    return "train"
