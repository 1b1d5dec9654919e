"""Train, validation and test, by a frozen hash, so that nothing changes sides as the data grows."""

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
LEAK = "its passage, or a near copy, is in the test set"


class Split(NamedTuple):
    rows: dict[str, list[int]]  # the kept questions on each side, and under LEAK those on none
    learnt: dict[str, np.ndarray]  # the fingerprints of each passage of training and validation


def split(
    checked: CheckResult, settings: IngestSettings, tested: Sequence[str] = (), has_test_set: bool = False
) -> Split:
    """Passages that are `tested` elsewhere leave training. If they are all the test set, none is set aside here."""
    normal = {text: normalised(text) for text in checked.kept.passages()[0]}
    side_of = _sides(checked, normal, settings)
    if has_test_set:
        side_of = {text: "train" if side == "test" else side for text, side in side_of.items()}
    tested = [*tested, *(text for text, side in side_of.items() if side == "test")]

    learnt = {text: fingerprints(text, normal[text]) for text, side in side_of.items() if side != "test"}
    leaks = overlapping(list(learnt.values()), [fingerprints(text, normal.get(text)) for text in tested])
    for text in np.array(list(learnt), object)[leaks]:
        side_of[text] = LEAK
        del learnt[text]
    rows: dict[str, list[int]] = {side: [] for side in (*SPLITS, LEAK)}
    for row, question in enumerate(checked.kept.questions):
        rows[side_of[question.context]].append(row)
    return Split(rows, learnt)


def require_usable(
    checked: CheckResult, test: CheckResult | None, rows: dict[str, list[int]], settings: IngestSettings
) -> None:
    """Stop, saying why, if a run should not go on with this data."""
    for each in filter(None, (checked, test)):
        each.require(settings.max_rejected)
    if 2 * len(rows[LEAK]) > len(checked.kept):
        raise SpanflowError(
            f"{len(rows[LEAK]):,} of the {len(checked.kept):,} training questions are on passages of the test set, or "
            "on near copies of them, which leaves too little to train on. Give a test set of other passages."
        )
    if empty := [side for side in SPLITS if not rows[side] and not (test and side == "test")]:
        raise SpanflowError(
            f"The data is too small to split: its {len(checked.kept.passages()[0])} distinct passage(s) leave none for "
            f"{' or '.join(empty)}. Add passages (some 30 are enough), or change ingest.validation and ingest.test."
        )


def _side(name: str, settings: IngestSettings) -> str:
    """The held-out sides grow from opposite ends, so resizing one never moves the other."""
    at = stable_hash(name)
    return "test" if at < settings.test else "validation" if at >= 1 - settings.validation else "train"


def _sides(checked: CheckResult, normal: dict[str, str], settings: IngestSettings) -> dict[str, str]:
    """The side of each distinct passage, given its `normalised` text.

    A file is split by document if its documents reach all three sides, and by passage if not: an export that
    gives one title to everything would otherwise land on one side whole.
    """
    documents: dict[str, dict[str, str]] = defaultdict(dict)
    for file, document in dict.fromkeys((origin.file, origin.document) for origin in checked.origins):
        if document and settings.split_by != "passage":
            documents[file][document] = _side(document, settings)
    if settings.split_by == "auto":
        documents = {file: each for file, each in documents.items() if len(set(each.values())) == len(SPLITS)}

    by_text: dict[str, str] = {}
    by_words: dict[float, str] = {}  # copies that differ only in case, spacing or punctuation follow the first
    for question, origin in zip(checked.kept.questions, checked.origins):
        if question.context not in by_text:
            normalised = normal[question.context]
            side = documents.get(origin.file, {}).get(origin.document or "") or _side(normalised, settings)
            by_text[question.context] = by_words.setdefault(stable_hash(normalised), side)
    return by_text
