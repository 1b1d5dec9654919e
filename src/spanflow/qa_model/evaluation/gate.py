"""The promotion gate: the checks that a new version (the challenger) must pass to replace the champion.

Each check returns its reason to refuse, with what would change it, or None if the challenger passes. In every
`PairedResults` here, A is the champion and B is the challenger. tasks/promote.py runs the checks in order.
"""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from spanflow.qa_model.data.fingerprints import fingerprints, merge_fingerprints, were_seen
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.paired import PairedResults
from spanflow.qa_model.evaluation.significance import passages_needed

if TYPE_CHECKING:
    from spanflow.qa_model.data.questions import Question, QuestionSet
    from spanflow.qa_model.settings import GateSettings


class Labels(NamedTuple):
    """How many questions each model was trained on."""

    champion: int
    challenger: int


def below_floor(f1: float, gate: GateSettings) -> str | None:
    """Refuse a model whose F1 is below `gate.floor`."""
    if f1 < gate.floor:
        return f"its F1 of {f1:.1f} is below the floor of {gate.floor:g}, which gate.floor sets"
    return None


def no_better_than_never_answering(table: pl.DataFrame) -> str | None:
    """Where some questions have no answer, refuse a model not ahead of never answering, or only by one passage."""
    never = results.never_answer_f1(table)
    if not never.any():
        return None
    f1 = table["f1"].to_numpy()
    lead_by_passage = np.bincount(table["passage"].to_numpy(), weights=f1 - never)
    lead = lead_by_passage.sum()
    luck = max(lead_by_passage.max(), 0) if table["passage"].n_unique() > 1 else 0
    if lead > luck + 1e-9:
        return None
    by_luck = " by more than one passage's luck" if lead > 0 else ""
    return (
        f"its F1 of {f1.mean():.1f} does not beat the {never.mean():.1f} of never answering{by_luck}. "
        "More labelled questions that have an answer, or a stronger model to start from, could change that"
    )


def shrunk(labels: Labels, gate: GateSettings) -> str | None:
    """Refuse a challenger that was trained on far fewer questions than the champion."""
    fewest = ceil((1 - gate.max_shrink) * labels.champion)
    if labels.challenger < fewest:
        return (
            f"the training data has shrunk from {labels.champion:,} questions to {labels.challenger:,}. "
            f"It needs {fewest:,}, a larger gate.max_shrink if that is meant, or another --name if it is a new task"
        )
    return None


def on_own_test(pair: PairedResults, gate: GateSettings, labels: Labels | None = None) -> str | None:
    """Judge the challenger on its own test set, by `gate.rule` and then slice by slice."""
    unseen = pair.unseen()
    if unseen.passages < gate.min_passages:
        return (
            f"only {unseen.passages} passages of its test set are new to both models, and {gate.min_passages} are "
            "needed. Label more passages, or give a test set of new ones with --eval"
        )
    objection = _loses(unseen, gate) if gate.rule == "not_worse" else _no_gain(unseen, gate, labels)
    return objection or _slice_drop(unseen, gate)


def overlap_of_test_sets(champions: QuestionSet, own: QuestionSet) -> tuple[pl.Series, float]:
    """Return which of the champion's test questions still stand, and the share of its passages that `own` has too.

    A question no longer stands if the challenger's own test set has its passage, but has corrected or dropped it.
    """
    passages = champions.distinct_passages()
    own_fingerprints = merge_fingerprints([fingerprints(passage) for passage in own.distinct_passages()])
    is_in_own = dict(zip(passages, were_seen([fingerprints(passage) for passage in passages], own_fingerprints)))
    own_labels = {_label(question) for question in own.questions}
    is_current = [not is_in_own[question.context] or _label(question) in own_labels for question in champions.questions]
    return pl.Series(is_current, dtype=pl.Boolean), float(np.mean(list(is_in_own.values())))


def _label(question: Question) -> tuple[str, frozenset[frozenset[str]]]:
    return question.text, frozenset(map(frozenset, question.accepted))


def on_champions_test(pair: PairedResults, gate: GateSettings, share_in_own_test: float = 0.0) -> str | None:
    """Refuse a challenger that loses on the champion's test set, by more than `gate.allowed_forgetting`.

    That set never grows, so one that is too small to show anything must not stand in the way. If most of it is in the
    challenger's own test set, which has judged on more, only a loss that the paired test shows counts.
    """
    unseen = pair.unseen()
    if unseen.passages < gate.min_passages or unseen.delta >= -(gate.allowed_forgetting or 0):
        return None
    is_other_data = share_in_own_test < 0.5
    if (is_other_data and unseen.delta < -gate.tolerance) or unseen.p_worse() <= gate.alpha:
        return (
            f"it needs the champion's data mixed in with --mix, or gate.allowed_forgetting={ceil(-unseen.delta)}, "
            f"since it loses {-unseen.delta:.1f} F1 on the champion's test set"
        )
    return None


def grounds(pair: PairedResults, gate: GateSettings, labels: Labels, champion: str) -> str:
    """Why a challenger that has passed is promoted. It "beats" the champion only if `spanflow compare` says so too."""
    unseen = pair.unseen()
    measured = f"{unseen.delta:+.1f} F1 on {unseen.passages:,} passages"
    if unseen.verdict() == "better":
        return f"it beats {champion} ({measured})"
    if gate.rule == "not_worse":
        return f"it is not worse than {champion} ({measured})"
    if _has_grown(labels, gate):
        return (
            f"it has more labels ({labels.challenger:,} training questions against {labels.champion:,}) "
            f"and is not behind {champion} ({measured}, which `spanflow compare` calls a tie)"
        )
    return (
        f"it is ahead of {champion} by the gate's one-sided test ({measured}, p = {unseen.p_better(gate.margin):.3f}), "
        "though it ties by the two-sided test of `spanflow compare`"
    )


def _has_grown(labels: Labels | None, gate: GateSettings) -> bool:
    enough = _labels_to_grow(labels, gate)
    return bool(labels and enough and labels.challenger >= enough)


def _labels_to_grow(labels: Labels | None, gate: GateSettings) -> int | None:
    """With so many training questions a challenger need only not be behind. None if the rule always wants proof."""
    if not labels or gate.rule != "auto" or gate.margin:
        return None
    return ceil((1 + gate.min_growth) * labels.champion)


def _no_gain(pair: PairedResults, gate: GateSettings, labels: Labels | None) -> str | None:
    """A small test set seldom proves a gain, but more labels usually bring one. So they count as evidence too."""
    has_grown = _has_grown(labels, gate)
    if has_grown and pair.delta >= 0:
        return None
    p_value = pair.p_better(gate.margin)
    if p_value <= gate.alpha:
        return None

    remedies = []
    if pair.delta > gate.margin:
        needed = passages_needed(pair.differences() - gate.margin, pair.passage_ids, gate.alpha)
        remedies.append(f"about {_roughly(needed - pair.passages):,} more test passages to show a gain of that size")
    elif has_grown:
        remedies.append("an F1 no lower than the champion's, since it has enough new labels")
    else:
        remedies.append("a clearly higher F1")
    enough = _labels_to_grow(labels, gate)
    if labels and enough and not has_grown:
        remedies.append(
            f"{enough - labels.challenger:,} more training questions and an F1 no lower than the champion's"
        )
    gain = f"a gain of more than {gate.margin:g}" if gate.margin else "a gain"
    return (
        f"{pair.delta:+.1f} F1 on {pair.passages:,} passages of its test set does not show {gain} "
        f"(one-sided p = {p_value:.3f}). It needs {', or else '.join(remedies)}"
    )


def _roughly(count: int) -> int:
    """Round to two significant digits, and to at least 1."""
    return max(round(count, min(2 - len(str(count)), 0)), 1)


def _loses(pair: PairedResults, gate: GateSettings) -> str | None:
    """Refuse a loss that is larger than `gate.tolerance`, or that is statistically significant."""
    if pair.delta < -gate.tolerance or pair.p_worse() <= gate.alpha:
        return (
            f"it loses {-pair.delta:.1f} F1 on its test set. It needs to be within gate.tolerance "
            f"({gate.tolerance:g} F1) of the champion, with no loss that the paired test shows"
        )
    return None


def _slice_drop(pair: PairedResults, gate: GateSettings) -> str | None:
    """Refuse a large drop that a paired test shows. The slices share `gate.alpha`, as one of many drops by chance."""
    judged = [each for each in pair.slices() if len(each[2].a) >= gate.min_slice_questions]
    for kind, name, in_slice in judged:
        if in_slice.delta < -gate.max_slice_drop and in_slice.p_worse() <= gate.alpha / len(judged):
            return (
                f"it loses {-in_slice.delta:.1f} F1 on the {len(in_slice.a):,} questions with {kind} {name!r}. "
                f"It needs more labels of that kind, or gate.max_slice_drop={ceil(-in_slice.delta)}"
            )
    return None
