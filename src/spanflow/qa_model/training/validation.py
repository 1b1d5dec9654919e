"""Scoring a model on the validation questions, and fitting its thresholds and calibration to them.

There may be only a few dozen questions. So each fit leans on the value that the reader has already, and moves only as
far as the questions give it reason to.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import SquadScores, squad_scores
from spanflow.qa_model.inference.calibration import fit_calibration
from spanflow.qa_model.inference.nbest import NBest
from spanflow.qa_model.inference.parts import LOWEST_THRESHOLD
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.reader_config import UNCALIBRATED, ReaderConfig

_LOGITS_PER_QUESTION = 4.0  # moving the threshold this far from the start's counts as much as one wrong answer
_PRIOR_REACH = 30.0  # logits either side of the start's threshold, past which the prior is as good as 0
_THRESHOLDS_TRIED = 2001
_PART_THRESHOLDS = np.linspace(LOWEST_THRESHOLD, 1, 6).tolist()
_PART_THRESHOLD_PER_QUESTION = 0.2  # moving the part threshold this far counts as much as one wrong answer


def starting_config(config: ReaderConfig, start: ReaderConfig | None, has_unanswerable: bool) -> ReaderConfig:
    """Return `config` with the threshold and calibration that `validate` should lean on.

    `start` is the config of the trained reader that training starts from, if there is one. `has_unanswerable` is
    whether any training or validation question is.
    """
    start = start or ReaderConfig()
    same_kind_of_score = start.score_estimates == "f1"
    return replace(
        config,
        whole_words=True,
        abstain_below=(start.abstain_below or 0.0) if has_unanswerable else None,
        score_estimates="f1",
        shared_score=True,
        calibration=start.calibration if same_kind_of_score else UNCALIBRATED,
        no_answer_calibration=start.no_answer_calibration if same_kind_of_score else None,
    )


def validate(reader: Reader, questions: QuestionSet) -> tuple[SquadScores, ReaderConfig]:
    """Return the reader's scores, and its config with the threshold and calibration fitted to these questions.

    The scores are those with the new threshold. `reader` itself is not changed.
    """
    may_abstain = reader.config.abstain_below is not None or questions.has_unanswerable
    reader = copy(reader)
    reader.config = starting_config(reader.config, reader.config, may_abstain)
    return fit(reader, list(reader.nbest(questions.texts, questions.contexts)), questions)


def fit(reader: Reader, nbests: Sequence[NBest], questions: QuestionSet) -> tuple[SquadScores, ReaderConfig]:
    """Do the part of `validate` that comes after the model has read the questions."""
    start = replace(reader.config, part_threshold=_fit_part_threshold(reader, nbests, questions))
    raw = replace(start, abstain_below=None, calibration=UNCALIBRATED, no_answer_calibration=None)
    scores, raw_scores = _score(Reader(reader.model, raw), nbests, questions)

    threshold = start.abstain_below
    if threshold is not None:
        gains = np.logical_not(scores.has_answer) - np.array(scores.f1) / 100
        threshold = fit_threshold(np.array([nbest.score_diff for nbest in nbests]), gains, threshold)
        scores, raw_scores = _score(Reader(reader.model, replace(raw, abstain_below=threshold)), nbests, questions)

    # Answers and abstentions go right for different reasons. One calibration for both would rank neither.
    outcomes = np.array(scores.f1) / 100
    answered = np.array(scores.answered)
    no_answer_start = start.no_answer_calibration or UNCALIBRATED
    return scores, replace(
        start,
        abstain_below=threshold,
        calibration=fit_calibration(raw_scores[answered], outcomes[answered], start.calibration),
        no_answer_calibration=fit_calibration(raw_scores[~answered], outcomes[~answered], no_answer_start),
    )


def fit_threshold(score_diffs: np.ndarray, gains: np.ndarray, start: float) -> float:
    """Return the score difference below which to abstain. It is `start` unless another does better on these questions.

    `gains` is the change in each question's F1, from -1 to 1, if the model abstains on it. The threshold with the
    highest total gain would follow the luck of a question or two. So this is the mean of all thresholds, each weighted
    by the exponential of its gain less its distance from `start`: a Gibbs posterior, with a Laplace prior.
    """
    finite = np.isfinite(score_diffs)
    order = np.argsort(score_diffs[finite])
    levels = score_diffs[finite][order]
    cumulative_gain = np.concatenate([[0], np.cumsum(gains[finite][order])])

    def gain_at(thresholds: np.ndarray | float) -> np.ndarray:
        return cumulative_gain[levels.searchsorted(thresholds)]

    lowest = levels.min(initial=start) - _PRIOR_REACH
    highest = levels.max(initial=start) + _PRIOR_REACH
    thresholds = np.linspace(lowest, highest, _THRESHOLDS_TRIED)
    log_weights = gain_at(thresholds) - np.abs(thresholds - start) / _LOGITS_PER_QUESTION
    fitted = float(np.average(thresholds, weights=np.exp(log_weights - log_weights.max())))
    return fitted if gain_at(fitted) > gain_at(start) else start


def _fit_part_threshold(reader: Reader, nbests: Sequence[NBest], questions: QuestionSet) -> float | None:
    """Return the part threshold with the highest total F1, less its distance from the reader's own."""
    start = reader.config.part_threshold
    if start is None:
        return None

    def merit(threshold: float) -> float:
        config = replace(reader.config, part_threshold=threshold, abstain_below=None)
        scores, _ = _score(Reader(reader.model, config), nbests, questions)
        return sum(scores.f1) / 100 - abs(threshold - start) / _PART_THRESHOLD_PER_QUESTION

    return max([start, *_PART_THRESHOLDS], key=merit)


def _score(reader: Reader, nbests: Sequence[NBest], questions: QuestionSet) -> tuple[SquadScores, np.ndarray]:
    """Return the SQuAD scores of the answers that the reader picks, and its confidence in each."""
    answers = [reader.decide(nbest, context)[0] for nbest, context in zip(nbests, questions.contexts)]
    scores = squad_scores(questions.texts, questions.accepted, [answer.texts for answer in answers])
    return scores, np.array([answer.score for answer in answers])
