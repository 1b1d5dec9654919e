import numpy as np
import polars as pl
import pytest
from scipy.stats import permutation_test

from spanflow.qa_model.evaluation import gate
from spanflow.qa_model.evaluation.paired import PairedResults
from spanflow.qa_model.evaluation.significance import bootstrap_interval, sign_flip_p_value
from spanflow.qa_model.settings import GateSettings


def results(f1, passage=None, **columns):
    slices = {"question_type": "what", "answer_length": "1 word", "passage_length": "up to 100 words"}
    passage = np.arange(len(f1)) if passage is None else passage
    return pl.DataFrame({"f1": np.array(f1, float), "passage": passage, "seen": False, **slices, **columns})


def gaining(gain, count=200):
    """Each question gains `gain`, give or take 20."""
    return PairedResults(results([50] * count), results(50 + gain + np.resize([20, -20], count)))


def equal_models(rng, passages):
    """Passages of 1 to 60 questions. Each model has its own luck on each, which its questions share."""
    passage = np.repeat(np.arange(passages), rng.lognormal(1.2, 1, passages).clip(1, 60).astype(int))
    difficulty = rng.normal(0.5, 1, passages)
    skill = ((difficulty + rng.normal(0, 1.5, passages))[passage] for _ in "ab")
    return PairedResults(*(results(100 * (rng.logistic(size=len(passage)) < each), passage) for each in skill))


@pytest.mark.parametrize("passages", [5, 10, 30, 300])
def test_a_model_that_is_no_better_wins_at_most_about_one_run_in_twenty(passages):
    rng = np.random.default_rng(passages)
    wins = [gate.on_own_test(equal_models(rng, passages), GateSettings()) is None for _ in range(1000)]
    print(f"{passages} passages: promoted in {np.mean(wins):.1%} of runs")
    assert np.mean(wins) <= 0.06


def test_the_sign_flip_test_agrees_with_scipys_exact_one():
    differences = np.array([30.0, -10, 25, 0, 5, 40, -35, 15, 10, 20])
    exact = permutation_test([differences], np.sum, permutation_type="samples", alternative="greater").pvalue
    assert sign_flip_p_value(differences, np.arange(10)) == pytest.approx(exact, abs=0.01)


def test_many_questions_on_few_passages_are_little_evidence():
    values = np.repeat([100.0, 100, 100, -100], 50)
    assert bootstrap_interval(values, np.arange(200))[0] > 0 > bootstrap_interval(values, np.arange(200) // 50)[0]


@pytest.mark.parametrize(
    ("pair", "settings", "objection"),
    [
        (gaining(5), {}, None),
        (gaining(1), {}, "does not show a gain"),
        (gaining(5), {"margin": 4}, "does not show a gain of more than 4"),
        (gaining(-0.5), {"rule": "not_worse"}, None),
        (gaining(-1.5), {"rule": "not_worse"}, "loses 1.5 F1"),
        (gaining(-4), {"rule": "not_worse", "tolerance": 9}, "loses 4.0 F1"),
        (gaining(40, count=4), {}, "only 4 passages"),
    ],
)
def test_the_rules(pair, settings, objection):
    found = gate.on_own_test(pair, GateSettings(**settings))
    assert found is None if objection is None else objection in found


def test_a_drop_on_a_slice_counts_only_if_the_slice_is_big_enough():
    kinds = ["what"] * 300 + ["why"] * 100
    pair = PairedResults(
        results([50] * 400, question_type=kinds), results([70] * 300 + [40] * 100, question_type=kinds)
    )
    assert "loses 10.0 F1 on the 100 questions with question_type 'why'" in gate.on_own_test(pair, GateSettings())
    assert gate.on_own_test(pair, GateSettings(min_slice_questions=101)) is None


def test_a_gain_on_passages_that_a_model_has_seen_is_no_gain():
    pair = PairedResults(results([50] * 40), results([100] * 20 + [50] * 20, seen=[True] * 20 + [False] * 20))
    assert "+0.0 F1 on 20 passages" in gate.on_own_test(pair, GateSettings())
