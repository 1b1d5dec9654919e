"""Telling the labels that a server's callers gave from a team's own.

Callers choose which answers to correct or confirm, by what the served model said. So feedback is no fair test of that
model against another.
"""

from collections.abc import Mapping, Sequence

from spanflow.qa_model.data.questions import Question
from spanflow.qa_model.data.text import normalised

VERDICT = "served_verdict"  # the column that marks a label as feedback, with one of these two:
CONFIRMED = "confirmed"
CORRECTED = "corrected"


def is_feedback(question: Question) -> bool:
    return question.extras.get(VERDICT) in (CONFIRMED, CORRECTED)


def overruled_rows(questions: Sequence[Question], index_of: Mapping[str, int]) -> set[int]:
    """The team's labels to which feedback has given another answer. Copies of a passage share an index."""
    corrections = [question for question in questions if question.extras.get(VERDICT) == CORRECTED]
    corrected = {(index_of[each.context], normalised(each.text)): each.accepted[:1] for each in corrections}
    passages = {index for index, _ in corrected}
    rows = set()
    for row, question in enumerate(questions):
        index = index_of[question.context]
        if index in passages and not is_feedback(question):
            learnt = question.accepted[:1]
            if corrected.get((index, normalised(question.text)), learnt) != learnt:
                rows.add(row)
    return rows
