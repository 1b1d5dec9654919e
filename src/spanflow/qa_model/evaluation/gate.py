"""Whether a challenger has earned the champion's place. Each check gives its objection, or None."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spanflow.qa_model.evaluation.paired import PairedResults

if TYPE_CHECKING:
    from spanflow.qa_model.settings import GateSettings


def below_floor(f1: float, gate: GateSettings) -> str | None:
    return f"its F1 of {f1:.1f} is below the floor of {gate.floor:g}" if f1 < gate.floor else None


def shrunk(champion_questions: int, challenger_questions: int, gate: GateSettings) -> str | None:
    if challenger_questions < (1 - gate.max_shrink) * champion_questions:
        return f"the training data has shrunk from {champion_questions:,} questions to {challenger_questions:,}"
    return None


def on_own_test(pair: PairedResults, gate: GateSettings) -> str | None:
    """A is the champion and B the challenger, here and below."""
    pair, where = pair.unseen(), "its test set"
    judge = _no_gain if gate.rule == "better" else _loss
    return _too_few(pair, gate, where) or judge(pair, gate, where) or _slice_drop(pair, gate)


def on_champions_test(pair: PairedResults, gate: GateSettings) -> str | None:
    pair, where = pair.unseen(), "the champion's test set"
    if objection := _too_few(pair, gate, where):
        return objection
    if gate.allowed_forgetting and pair.delta >= -gate.allowed_forgetting:
        return None
    return _loss(pair, gate, where)


def _too_few(pair: PairedResults, gate: GateSettings, where: str) -> str | None:
    if pair.passages < gate.min_passages:
        return f"only {pair.passages} passages of {where} are new to both models, and {gate.min_passages} are needed"
    return None


def _no_gain(pair: PairedResults, gate: GateSettings, where: str) -> str | None:
    if (p := pair.p_better(gate.score_diff)) > gate.alpha:
        gain = f"a gain of more than {gate.score_diff:g}" if gate.score_diff else "a gain"
        return f"{pair.delta:+.1f} F1 on {pair.passages:,} passages of {where} does not show {gain} (p = {p:.3f})"
    return None


def _loss(pair: PairedResults, gate: GateSettings, where: str) -> str | None:
    if pair.delta < -gate.tolerance or pair.p_worse() <= gate.alpha:
        return f"it loses {-pair.delta:.1f} F1 on {where}"
    return None


def _slice_drop(pair: PairedResults, gate: GateSettings) -> str | None:
    for kind, name, part in pair.slices():
        if len(part.a) >= gate.min_slice_questions and part.delta < -gate.max_slice_drop:
            return f"it loses {-part.delta:.1f} F1 on the {len(part.a):,} questions with {kind} {name!r}"
    return None
