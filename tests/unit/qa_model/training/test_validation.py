"""Fitting the no-answer threshold and the calibration to few questions."""

from dataclasses import replace

import numpy as np
import pytest

from spanflow import Reader
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.inference.calibration import calibrated, calibration_error, fit_calibration
from spanflow.qa_model.inference.nbest import Candidate, NBest
from spanflow.qa_model.reader_config import UNCALIBRATED, ReaderConfig
from spanflow.qa_model.training.validation import fit, fit_threshold, starting_config


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_start_gives_its_threshold_and_a_calibration_of_the_same_kind_of_score():
    new = ReaderConfig(window=200)
    champion = ReaderConfig(abstain_below=2.5, calibration=(0.5, 1.0), no_answer_calibration=(0.7, 0.0))
    assert starting_config(new, champion, has_unanswerable=True) == replace(champion, window=200)
    assert starting_config(new, champion, has_unanswerable=False).abstain_below is None
    assert starting_config(new, None, has_unanswerable=True) == replace(new, abstain_below=0.0)

    older = ReaderConfig.from_dict({"abstain_below": 2.5, "calibration": [0.01, 0.7]})
    assert starting_config(new, older, has_unanswerable=True) == replace(new, abstain_below=2.5)


def test_enough_questions_move_the_threshold_far_from_the_start():
    score_diffs = np.repeat([20.0, 22, 30, 31], 20)
    assert 22 < fit_threshold(score_diffs, np.repeat([1, 1, -1, -1], 20), start=0.0) <= 30


@pytest.mark.parametrize(
    ("score_diffs", "gains"), [([1, 2], [-1, 1]), ([-3, 3], [1, -1]), ([-3, 12], [1, 1]), ([-np.inf], [1])]
)
def test_the_threshold_stays_where_moving_gains_nothing_or_one_far_question(score_diffs, gains):
    assert fit_threshold(np.array(score_diffs, float), np.array(gains), start=0.0) == 0


def test_leaning_on_a_good_start_beats_the_best_threshold_of_20_questions():
    rng = np.random.default_rng(0)
    score_diffs = rng.normal(0, 7, 4000)
    gains = np.where(rng.random(4000) < sigmoid(-score_diffs / 4), 1, -1)

    def regret(threshold):
        return 100 * (gains[score_diffs < 0].sum() - gains[score_diffs < threshold].sum()) / len(gains)

    leaning, afresh = [], []
    for rows in np.arange(2000).reshape(100, 20):
        few_diffs, few_gains = score_diffs[rows], gains[rows]
        leaning.append(regret(fit_threshold(few_diffs, few_gains, start=0.0)))
        afresh.append(regret(max(few_diffs + 1e-9, key=lambda level: few_gains[few_diffs < level].sum())))
    assert np.mean(leaning) < np.mean(afresh) / 2


@pytest.mark.parametrize("seed", range(20))
def test_a_calibration_never_raises_the_error_or_flattens_the_scores_whatever_the_outcomes(seed):
    rng = np.random.default_rng(seed)
    raw_scores = rng.random(rng.integers(1, 200))
    outcomes = [raw_scores, 1 - raw_scores, rng.random(len(raw_scores)), 0 * raw_scores][seed % 4].round()
    calibration = fit_calibration(raw_scores, outcomes)
    scores = np.array([calibrated(score, *calibration) for score in raw_scores])
    assert calibration_error(scores, outcomes) <= calibration_error(raw_scores, outcomes) + 1e-9
    assert calibration[0] > 0.249


def test_a_calibration_that_is_right_already_is_kept():
    raw_scores = np.linspace(0.05, 0.95, 30)
    outcomes = np.array([calibrated(score, 0.5, -1.0) for score in raw_scores])
    assert fit_calibration(raw_scores, outcomes, start=(0.5, -1.0)) == (0.5, -1.0)
    assert fit_calibration(raw_scores[:0], outcomes[:0]) == UNCALIBRATED


def test_scores_rank_the_answers_where_none_is_an_exact_match_and_most_questions_have_no_answer():
    rng = np.random.default_rng(0)
    passage = "one two three four five six seven eight nine ten"
    questions, nbests = [], []
    for number in range(60):
        words = rng.integers(1, 10)  # how many of the ten right words the model gives
        text = " ".join(passage.split()[:words])
        logit = 5 if number % 3 == 0 else -5
        questions.append(Question(str(number), passage, "What?", [passage] if number % 3 != 1 else []))
        nbests.append(NBest([[Candidate(logit, 0, 0, len(text), text, words / 20)]], 0, rng.uniform(0.9, 1)))

    scores, config = fit(Reader(None, ReaderConfig(abstain_below=0.0)), nbests, QuestionSet(questions))
    given = [Reader(None, config).decide(nbest, passage)[0] for nbest in nbests]
    confidence, f1 = np.array([(answer.score, f1) for answer, f1 in zip(given, scores.f1) if answer.answer]).T
    assert np.corrcoef(confidence, f1)[0, 1] > 0.95
    assert np.ptp(confidence) > 0.4
    assert confidence.mean() == pytest.approx(f1.mean() / 100, abs=0.1)
