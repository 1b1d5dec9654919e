"""The promotion gate: the checks that a new version (the challenger) must pass to replace the champion.

Each check returns its reason to refuse, or None if the challenger passes. In every `PairedResults` here, A is the
champion and B is the challenger. tasks/promote.py runs the checks in order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from spanflow.qa_model.evaluation.paired import PairedResults

if TYPE_CHECKING:
    from spanflow.qa_model.settings import GateSettings


def below_floor(f1: float, gate: GateSettings) -> str | None:
    """Refuse a model whose F1 is below `gate.floor`."""
    if f1 < gate.floor:
        return f"its F1 of {f1:.1f} is below the floor of {gate.floor:g}"
    return None


def shrunk(champion_questions: int, challenger_questions: int, gate: GateSettings) -> str | None:
    """Refuse a challenger that was trained on far fewer questions than the champion."""
    if challenger_questions < (1 - gate.max_shrink) * champion_questions:
        return f"the training data has shrunk from {champion_questions:,} questions to {challenger_questions:,}"
    return None


def on_own_test(pair: PairedResults, gate: GateSettings) -> str | None:
    """Judge the challenger on its own test set, by `gate.rule` and then slice by slice."""
    test_set = "its test set"
    unseen = pair.unseen()
    check_rule = _no_significant_gain if gate.rule == "better" else _loses
    return _too_few_passages(unseen, gate, test_set) or check_rule(unseen, gate, test_set) or _slice_drop(unseen, gate)


def on_champions_test(pair: PairedResults, gate: GateSettings) -> str | None:
    """Refuse a challenger that loses on the champion's test set, unless by no more than `gate.allowed_forgetting`."""
    test_set = "the champion's test set"
    unseen = pair.unseen()
    objection = _too_few_passages(unseen, gate, test_set)
    if objection:
        return objection
    if gate.allowed_forgetting and unseen.delta >= -gate.allowed_forgetting:
        return None
    return _loses(unseen, gate, test_set)


def _too_few_passages(pair: PairedResults, gate: GateSettings, test_set: str) -> str | None:
    if pair.passages < gate.min_passages:
        return f"only {pair.passages} passages of {test_set} are new to both models, and {gate.min_passages} are needed"
    return None


def _no_significant_gain(pair: PairedResults, gate: GateSettings, test_set: str) -> str | None:
    p_value = pair.p_better(gate.margin)
    if p_value > gate.alpha:
        gain = f"a gain of more than {gate.margin:g}" if gate.margin else "a gain"
        measured = f"{pair.delta:+.1f} F1 on {pair.passages:,} passages of {test_set}"
        return f"{measured} does not show {gain} (p = {p_value:.3f})"
    return None


def _loses(pair: PairedResults, gate: GateSettings, test_set: str) -> str | None:
    """Refuse a loss that is larger than `gate.tolerance`, or that is statistically significant."""
    if pair.delta < -gate.tolerance or pair.p_worse() <= gate.alpha:
        return f"it loses {-pair.delta:.1f} F1 on {test_set}"
    return None


def _slice_drop(pair: PairedResults, gate: GateSettings) -> str | None:
    for kind, name, in_slice in pair.slices():
        questions = len(in_slice.a)
        if questions >= gate.min_slice_questions and in_slice.delta < -gate.max_slice_drop:
            return f"it loses {-in_slice.delta:.1f} F1 on the {questions:,} questions with {kind} {name!r}"
    return None
