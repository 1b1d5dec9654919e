"""Scoring a model on validation questions, and fitting there what turns its logits into decisions."""

from copy import copy
from dataclasses import replace

import numpy as np

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import SquadScores, squad_scores
from spanflow.qa_model.inference.calibration import fit_calibration
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.reader_config import ReaderConfig


def best_threshold(margins: np.ndarray, gains: np.ndarray) -> float | None:
    """The margin to abstain below, given what abstaining gains on each question. None if it never pays."""
    finite = np.isfinite(margins)
    levels, level_of = np.unique(margins[finite], return_inverse=True)
    total = np.cumsum(np.bincount(level_of, gains[finite]))
    if not len(total) or total.max() <= 0:
        return None
    last = int(total.argmax())
    return float(levels[last : last + 2].mean() if last + 1 < len(levels) else levels[last] + 1)


def validate(reader: Reader, questions: QuestionSet) -> tuple[SquadScores, ReaderConfig]:
    """The marks, and its reading with the no-answer threshold and the calibration that they call for."""
    reader = copy(reader)
    reader.reading = replace(reader.reading, abstain_below=None, calibration=(1.0, 0.0), shared_score=True)
    findings = list(reader.find(questions.texts, questions.contexts))

    def marked() -> tuple[SquadScores, np.ndarray]:
        answers = [reader.decide(found, context)[0] for found, context in zip(findings, questions.contexts)]
        marks = squad_scores(questions.texts, questions.answers, [answer.answer for answer in answers])
        return marks, np.array([answer.score for answer in answers])

    marks, scores = marked()
    if questions.has_unanswerable:
        gains = np.array([0 if answers else 100 for answers in questions.answers]) - marks.f1
        threshold = best_threshold(np.array([found.score_diff for found in findings]), gains)
        reader.reading = replace(reader.reading, abstain_below=threshold)
        marks, scores = marked()
    return marks, replace(reader.reading, calibration=fit_calibration(scores, np.array(marks.exact_match) / 100))
