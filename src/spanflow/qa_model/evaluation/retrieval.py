"""Scoring the whole path from a question to an answer in documents, and saying where the points were lost."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.text import normalised
from spanflow.qa_model.documents.answers import read_excerpts, retrieve
from spanflow.qa_model.documents.index import Excerpt, Retriever
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.inference.answer import Answer, chunks
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.progress import log_progress

_QUESTIONS_AT_ONCE = 256


def evaluate_retrieval(reader: Reader, retriever: Retriever, questions: QuestionSet) -> dict[str, Any]:
    """Return the usual scores, with `recall`, `lost_in_retrieval` and `lost_in_reading`.

    A question's missing F1 counts against retrieval if no chunk that was read has its answer, and else against reading.
    So the two losses and F1 add up to 100.
    """
    started = time.perf_counter()
    answers: list[Answer | None] = []
    retrieved: list[bool] = []
    batches = chunks(questions.questions, context=lambda question: "", most=_QUESTIONS_AT_ONCE)
    for batch in log_progress("evaluate", batches, len(questions)):
        texts = [question.text for question in batch]
        refusals = reader.refusals(texts)
        excerpts = [retrieve(retriever, text) for text in texts]
        found = read_excerpts(reader, texts, [[] if refusal else each for refusal, each in zip(refusals, excerpts)])
        answers += [None if refusal else best for refusal, (best, *_) in zip(refusals, found)]
        retrieved += map(_has_the_answer, excerpts, batch)
    seconds = time.perf_counter() - started

    table = results.of_answers(_with_passages(questions), answers, reader)
    lost = [100 - f1 for f1 in table["f1"]]
    answerable = [was_retrieved for was_retrieved, each in zip(retrieved, questions.questions) if each.answers]
    scores = results.summary(table)
    if not all(questions.contexts):
        scores["seen_questions"] = None
    return {
        **scores,
        "slices": [row for row in scores["slices"] if row["by"] != "passage_length"],
        "recall": 100 * fmean(answerable) if answerable else None,
        "lost_in_retrieval": fmean(0 if was_retrieved else points for points, was_retrieved in zip(lost, retrieved)),
        "lost_in_reading": fmean(points if was_retrieved else 0 for points, was_retrieved in zip(lost, retrieved)),
        "questions_per_second": len(questions) / seconds,
        "unknown_data": list(reader.unknown_data),
    }


def _has_the_answer(excerpts: Sequence[Excerpt], question: Question) -> bool:
    """Whether the excerpts hold every part of an accepted answer. If it has none, there was nothing to retrieve."""
    text = "".join(f" {normalised(excerpt.text)} \n" for excerpt in excerpts)
    holds = (all(f" {normalised(part)} " in text for part in parts) for parts in question.accepted)
    return not question.answers or any(holds)


def _with_passages(questions: QuestionSet) -> QuestionSet:
    """The interval resamples passages. So a question that has none is given a stand-in that no other question has."""
    return QuestionSet([each._replace(context=each.context or each.text) for each in questions.questions])
