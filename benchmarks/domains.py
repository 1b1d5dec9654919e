"""Four real domains, each divided into labels to train on, questions to tune on, and questions to report."""

import random
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Literal

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.fingerprints import stable_hash
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.files import write_json

FILES = {
    "Amazon": "squadshifts-amazon.json.gz",
    "SubjQA": "subjqa-grocery-train.csv.gz",
    "PolicyQA": "policyqa-dev.json.gz",
    "COVID-QA": "covid-qa.json.gz",
}
_COLUMNS = {"SubjQA": {"context": "review", "answer": "human_ans_spans"}}
Part = Literal["labels", "tuning", "test"]
_SHARES: dict[Part, tuple[float, float]] = {"labels": (0, 0.5), "tuning": (0.5, 0.72), "test": (0.72, 1)}
_EXCERPT_CHARACTERS = 1000
_MAX_QUESTIONS_ON_A_PASSAGE = 4


def sample(folder: Path, domain: str, part: Part, count: int, seed: int = 0) -> QuestionSet:
    """Up to `count` questions, drawn a passage at a time. No passage or paper is in two parts."""
    low, high = _SHARES[part]
    by_passage = defaultdict(list)
    for question in _read(folder, domain):
        if low <= stable_hash(f"{domain} {question.context}") < high:
            shown = _excerpt(question) if domain == "COVID-QA" else question
            by_passage[shown.context].append(shown)

    rng = random.Random(seed)
    drawn = []
    for questions in rng.sample(list(by_passage.values()), len(by_passage)):
        drawn += rng.sample(questions, min(len(questions), _MAX_QUESTIONS_ON_A_PASSAGE))
    return QuestionSet(drawn[:count])


@cache
def _read(folder: Path, domain: str) -> list[Question]:
    return check([(FILES[domain], folder / FILES[domain])], _COLUMNS.get(domain)).kept.questions


def _excerpt(question: Question) -> Question:
    """The question on a stretch of its paper that has the answer at a random place, and is cut between words."""
    assert question.start is not None
    paper = question.context
    room = max(_EXCERPT_CHARACTERS - len(question.answers[0]), 0)
    before = round(room * stable_hash(question.text))
    start = paper.rfind(" ", 0, max(question.start - before, 0)) + 1
    stop = f"{paper} ".find(" ", min(question.start + len(question.answers[0]) + room - before, len(paper)))
    return question._replace(context=paper[start:stop], answers=question.answers[:1], start=question.start - start)


def write_squad(questions: QuestionSet, path: Path) -> None:
    """Write the questions in SQuAD 2.0's format, with no titles."""
    paragraphs = []
    for number, question in enumerate(questions.questions):
        starts = [question.start, *(question.context.find(answer) for answer in question.answers[1:])]
        answers = [{"text": text, "answer_start": start} for text, start in zip(question.answers, starts)]
        entry = {"id": str(number), "question": question.text, "answers": answers, "is_impossible": not answers}
        paragraphs.append({"context": question.context, "qas": [entry]})
    write_json(path, {"data": [{"paragraphs": paragraphs}]})
