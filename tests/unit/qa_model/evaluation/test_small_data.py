"""The gate and the comparisons on small, growing data."""

import re

import numpy as np
import polars as pl
import pytest

from benchmarks.gate_year import FIRST_REPORTED_SEED, Scenario, compare_rules
from spanflow import SpanflowError
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import gate, report, results
from spanflow.qa_model.evaluation.paired import PairedResults
from spanflow.qa_model.evaluation.slices import own_slice_table
from spanflow.qa_model.settings import GateSettings

DEFAULTS = GateSettings()
SAME_LABELS = gate.Labels(champion=200, challenger=200)
MORE_LABELS = gate.Labels(champion=200, challenger=250)


def questions(count, unanswerable=0):
    return QuestionSet(
        [
            Question(f"q{n}", f"Passage {n}: red or blue", "Which?", [] if n < unanswerable else ["red or blue"])
            for n in range(count)
        ]
    )


def answering(asked, answers):
    return results.of_predictions(asked, {question.id: text for question, text in zip(asked.questions, answers)})


def differing(differences):
    """Two models whose F1 differs by so much on each passage."""
    table = answering(questions(len(differences)), ["red"] * len(differences))
    return PairedResults(table, table.with_columns(f1=table["f1"] + np.array(differences, float)))


def gaining(gain, count):
    return differing(gain + np.resize([20, -20], count))


def test_over_a_year_the_champion_ends_near_the_best_version_and_few_promotions_are_false():
    seeds = range(FIRST_REPORTED_SEED, FIRST_REPORTED_SEED + 5)
    figures = compare_rules(Scenario(), {"default": DEFAULTS}, seeds)["default"]
    assert figures["F1 behind the best"] < 1 and figures["false, % of decisions"] < 5


@pytest.mark.parametrize(
    ("gain", "labels", "changes", "promoted"),
    [
        (0, MORE_LABELS, {}, True),
        (-0.1, MORE_LABELS, {}, False),
        (1, gate.Labels(200, 249), {}, False),
        (1, MORE_LABELS, {"rule": "better"}, False),
        (1, MORE_LABELS, {"margin": 0.5}, False),
        (15, SAME_LABELS, {}, True),
    ],
)
def test_more_labels_count_as_evidence(gain, labels, changes, promoted):
    assert (gate.on_own_test(gaining(gain, 20), GateSettings(**changes), labels) is None) == promoted


@pytest.mark.parametrize("gain", [2, 4, 6])
def test_a_held_decision_says_about_how_many_more_passages_would_show_the_gain(gain):
    reason = gate.on_own_test(gaining(gain, 20), DEFAULTS, SAME_LABELS)
    assert "50 more training questions" in reason
    needed = 20 + int(re.search(r"about (\d+) more test passages", reason)[1])
    assert gate.on_own_test(gaining(gain, 2 * round(0.7 * needed)), DEFAULTS) is None
    assert gate.on_own_test(gaining(gain, 2 * round(0.3 * needed)), DEFAULTS)


@pytest.mark.parametrize(
    ("pair", "share_in_own_test", "held"),
    [(gaining(-30, 4), 0, False), (gaining(-3, 8), 0, True), (gaining(-3, 8), 1, False), (gaining(-30, 8), 1, True)],
)
def test_the_champions_test_set_blocks_only_on_evidence_if_it_has_been_outgrown(pair, share_in_own_test, held):
    assert bool(gate.on_champions_test(pair, DEFAULTS, share_in_own_test)) == held


def test_a_slice_of_your_own_blocks_only_on_evidence():
    asked = QuestionSet(
        [each._replace(extras={"team": "ab"[n < 30]}) for n, each in enumerate(questions(200).questions)]
    )
    teams = own_slice_table(asked, ["team"])
    steady, noisy = (differing([*drops, *[20] * 170]) for drops in ([-10] * 30, [40, -60] * 15))
    assert gate.on_own_test(PairedResults(noisy.a, noisy.b, teams), DEFAULTS) is None
    assert gate.on_own_test(steady, DEFAULTS) is None
    assert "on the 30 questions with team 'b'" in gate.on_own_test(PairedResults(steady.a, steady.b, teams), DEFAULTS)
    with pytest.raises(SpanflowError, match=r"no column 'Team' to slice by\. Their other columns are team"):
        own_slice_table(asked, ["Team"])


@pytest.mark.parametrize(
    ("right", "wrong", "held"), [(0, 0, True), (1, 0, True), (2, 1, True), (2, 5, True), (3, 1, False)]
)
def test_a_model_must_beat_never_answering(right, wrong, held):
    answers = ["red"] * wrong + [""] * (47 - wrong - right) + ["red or blue"] * right
    reason = gate.no_better_than_never_answering(answering(questions(47, unanswerable=28), answers))
    assert "the 59.6 of never answering" in reason if held else reason is None


def test_the_gate_says_beats_only_where_compare_says_better():
    narrow, clear = gaining(2.6, 200), gaining(5, 200)
    assert gate.on_own_test(narrow, DEFAULTS) is None and (narrow.verdict(), clear.verdict()) == ("tie", "better")
    assert re.search("one-sided.*ties by the two-sided", gate.grounds(narrow, DEFAULTS, SAME_LABELS, "version 1"))
    assert gate.grounds(clear, DEFAULTS, SAME_LABELS, "version 1").startswith("it beats version 1")


def test_a_comparison_lists_lost_partial_answers_and_leaves_out_what_was_learnt():
    asked = questions(4)
    a = answering(asked, ["red or", "red or", "none", "red"])
    b = answering(asked, ["red or blue", "none", "red or blue", "red or"]).with_columns(seen=pl.col("id") == "q0")
    reports = [report.ModelReport("A", a), report.ModelReport("B", b)]
    compared = report.comparison(*reports)
    assert [compared[change] for change in ("fixed", "broken", "improved", "worsened")] == [["q2"], [], ["q3"], ["q1"]]
    assert (compared["total"], compared["left_out"], compared["b"]["seen_questions"]) == (3, 1, 1)
    assert compared["b"]["f1"] - compared["a"]["f1"] == pytest.approx(compared["delta_f1"])
    html = report.render(asked, reports, compared)
    assert "Passage 0" not in html and "Passage 1" in html[html.index('id="worsened"') :]


def test_the_gates_page_leads_with_the_decision_and_shows_the_abstaining():
    asked = questions(4, unanswerable=2)
    table = answering(asked, ["", "", "", "red"]).with_columns(score=0.5, raw_score=0.5, score_estimates=pl.lit("f1"))
    html = report.render(asked, [report.ModelReport("v2", table)], decision=report.GateDecision(False, "it <loses>"))
    body = re.sub("<[^>]*>", "", html[html.index("<body>") :]).split()
    assert body[:5] == ["v2", "was", "held", "It", "&lt;loses&gt;."]
    assert "Never answering would score 50" in html and 'alt="Precision against coverage' in html


def test_on_a_test_set_of_one_passage_a_model_can_beat_never_answering():
    asked = QuestionSet([question._replace(context="red or blue") for question in questions(4, 2).questions])
    assert gate.no_better_than_never_answering(answering(asked, ["", "", "red or blue", "red or blue"])) is None
    assert gate.no_better_than_never_answering(answering(asked, [""] * 4))


def test_labels_of_the_champions_test_set_that_have_since_been_corrected_are_not_judged_on():
    reviews = [" ".join(f"word{review}x{word}" for word in range(40)) for review in range(3)]
    champions = [
        Question("corrected", f"{reviews[0]} ANSWERNOTFOUND", "Is it good?", ["ANSWERNOTFOUND"]),
        Question("same", f"{reviews[1]} ANSWERNOTFOUND", "Is it good?", ["word1x3"]),
        Question("other data", reviews[2], "Is it good?", ["word2x3"]),
    ]
    own = [
        Question("corrected", reviews[0], "Is it good?", []),
        Question("same", reviews[1], "Is it good?", ["word1x3"]),
    ]
    is_current, share_in_own_test = gate.overlap_of_test_sets(QuestionSet(champions), QuestionSet(own))
    assert is_current.to_list() == [False, True, True] and share_in_own_test == pytest.approx(2 / 3)
