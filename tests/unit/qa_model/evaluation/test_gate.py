"""The promotion gate, and the statistics behind it."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import permutation_test

from spanflow.qa_model.evaluation import gate
from spanflow.qa_model.evaluation.paired import PairedResults
from spanflow.qa_model.evaluation.significance import bootstrap_interval, sign_flip_p_value
from spanflow.qa_model.settings import GateSettings


def results_table(f1, **columns):
    """By default each question has a passage of its own, and all are in the same slices."""
    defaults = {
        "passage": np.arange(len(f1)),
        "seen": False,
        "question_type": "what",
        "answer_length": "1 word",
        "passage_length": "up to 100 words",
    }
    return pl.DataFrame({"f1": np.array(f1, float), **defaults, **columns})


def pair_with_gain(gain, questions=200):
    """The challenger gains `gain` on each question, give or take 20."""
    noise = np.resize([20, -20], questions)
    return PairedResults(results_table([50] * questions), results_table(50 + gain + noise))


def equally_good_models(rng, passages):
    """Passages have 1 to 60 questions. Each model has its own luck on a passage, which those questions share."""
    sizes = rng.lognormal(1.2, 1, passages).clip(1, 60).astype(int)
    passage_ids = np.repeat(np.arange(passages), sizes)
    ease = rng.normal(0.5, 1, passages)
    tables = []
    for _ in range(2):
        log_odds = ease + rng.normal(0, 1.5, passages)
        is_right = rng.logistic(size=len(passage_ids)) < log_odds[passage_ids]
        tables.append(results_table(100 * is_right, passage=passage_ids))
    return PairedResults(*tables)


@pytest.mark.slow
@pytest.mark.parametrize("passages", [5, 10, 30, 300])
def test_a_model_that_is_no_better_wins_at_most_about_one_run_in_twenty(passages):
    rng = np.random.default_rng(passages)
    settings = GateSettings()
    promoted = [gate.on_own_test(equally_good_models(rng, passages), settings) is None for _ in range(1000)]
    print(f"{passages} passages: promoted in {np.mean(promoted):.1%} of runs")
    assert np.mean(promoted) <= 0.06


def test_the_sign_flip_test_agrees_with_scipys_exact_one():
    differences = np.array([30.0, -10, 25, 0, 5, 40, -35, 15, 10, 20])
    exact = permutation_test([differences], np.sum, permutation_type="samples", alternative="greater").pvalue
    assert sign_flip_p_value(differences, np.arange(10)) == pytest.approx(exact, abs=0.01)


def test_many_questions_on_few_passages_are_little_evidence():
    values = np.repeat([100.0, 100, 100, -100], 50)
    low_with_200_passages, _ = bootstrap_interval(values, np.arange(200))
    low_with_4_passages, _ = bootstrap_interval(values, np.arange(200) // 50)
    assert low_with_4_passages < 0 < low_with_200_passages


@pytest.mark.parametrize(("gain", "settings"), [(5, {}), (-0.5, {"rule": "not_worse"})])
def test_a_challenger_that_meets_the_rule_passes(gain, settings):
    assert gate.on_own_test(pair_with_gain(gain), GateSettings(**settings)) is None


@pytest.mark.parametrize(
    ("gain", "settings", "objection"),
    [
        (1, {}, "does not show a gain"),
        (5, {"margin": 4}, "does not show a gain of more than 4"),
        (-1.5, {"rule": "not_worse"}, "loses 1.5 F1"),
        (-4, {"rule": "not_worse", "tolerance": 9}, "loses 4.0 F1"),
    ],
)
def test_a_challenger_that_misses_the_rule_is_refused(gain, settings, objection):
    assert objection in gate.on_own_test(pair_with_gain(gain), GateSettings(**settings))


def test_a_large_gain_on_too_few_passages_is_refused():
    assert "only 4 passages" in gate.on_own_test(pair_with_gain(40, questions=4), GateSettings())


def test_a_drop_on_a_slice_counts_only_if_the_slice_is_big_enough():
    question_types = ["what"] * 300 + ["why"] * 100
    champion = results_table([50] * 400, question_type=question_types)
    challenger = results_table([70] * 300 + [40] * 100, question_type=question_types)
    pair = PairedResults(champion, challenger)
    assert "loses 10.0 F1 on the 100 questions with question_type 'why'" in gate.on_own_test(pair, GateSettings())
    assert gate.on_own_test(pair, GateSettings(min_slice_questions=101)) is None


def test_a_gain_on_passages_that_a_model_has_seen_does_not_count():
    champion = results_table([50] * 40)
    challenger = results_table([100] * 20 + [50] * 20, seen=[True] * 20 + [False] * 20)
    assert "+0.0 F1 on 20 passages" in gate.on_own_test(PairedResults(champion, challenger), GateSettings())
