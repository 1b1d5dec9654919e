"""Scoring a model on the validation questions, and fitting its no-answer threshold and calibration to them."""

from copy import copy
from dataclasses import replace

import numpy as np

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import SquadScores, squad_scores
from spanflow.qa_model.inference.calibration import fit_calibration
from spanflow.qa_model.inference.nbest import NBest
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.reader_config import ReaderConfig


def starting_config(config: ReaderConfig, start: ReaderConfig | None, has_unanswerable: bool) -> ReaderConfig:
    """Return `config` with the threshold and calibration that `validate` should lean on.

    `start` is the config of the trained reader that training starts from, if there is one. `has_unanswerable` is
    whether any training or validation question is.
    """
    start = start or ReaderConfig()
    threshold = (start.abstain_below or 0.0) if has_unanswerable else None
    config = replace(config, abstain_below=threshold)
    if start.score_estimates != config.score_estimates:
        return config
    return replace(config, calibration=start.calibration, no_answer_calibration=start.no_answer_calibration)


def validate(reader: Reader, questions: QuestionSet) -> tuple[SquadScores, ReaderConfig]:
    """Return the reader's scores, and its config with a newly fitted threshold and calibration.

    The scores are those with the new threshold. `reader` itself is not changed.
    """
    reader = copy(reader)
    reader.config = replace(reader.config, abstain_below=None, calibration=(1.0, 0.0), shared_score=True)
    nbests = list(reader.nbest(questions.texts, questions.contexts))
    scores, confidences = _score(reader, nbests, questions)

    if questions.has_unanswerable:
        f1_if_abstaining = np.array([0 if answers else 100 for answers in questions.answers])
        score_diffs = np.array([nbest.score_diff for nbest in nbests])
        threshold = best_threshold(score_diffs, gains=f1_if_abstaining - scores.f1)
        reader.config = replace(reader.config, abstain_below=threshold)
        scores, confidences = _score(reader, nbests, questions)

    correct = np.array(scores.exact_match) / 100
    return scores, replace(reader.config, calibration=fit_calibration(confidences, correct))


def best_threshold(score_diffs: np.ndarray, gains: np.ndarray) -> float | None:
    """Return the score difference below which abstaining gains the most, or None if it never gains.

    `gains` is the change in each question's F1 if the model abstains on it.
    """
    finite = np.isfinite(score_diffs)
    levels, level_of = np.unique(score_diffs[finite], return_inverse=True)
    total_gain = np.cumsum(np.bincount(level_of, weights=gains[finite]))  # of abstaining up to and at each level
    if len(total_gain) == 0 or total_gain.max() <= 0:
        return None
    best = int(total_gain.argmax())
    if best == len(levels) - 1:
        return float(levels[best] + 1)
    return float(levels[best : best + 2].mean())  # halfway to the next level


def _score(reader: Reader, nbests: list[NBest], questions: QuestionSet) -> tuple[SquadScores, np.ndarray]:
    """Return the SQuAD scores of the answers that the reader picks, and its confidence in each."""
    answers = [reader.decide(nbest, context)[0] for nbest, context in zip(nbests, questions.contexts)]
    scores = squad_scores(questions.texts, questions.answers, [answer.answer for answer in answers])
    return scores, np.array([answer.score for answer in answers])
