"""Answering the records of a request. One that cannot be answered gets an error, and the others are answered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from spanflow.qa_model.data.check import row_error
from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import ANSWER_FIELDS, Answer, as_record
from spanflow.qa_model.inference.reader import Reader

if TYPE_CHECKING:
    from spanflow.tasks.documents.collection import Documents


class Query(NamedTuple):
    """One record of a request."""

    question: str = ""
    passages: list[str] | None = None  # None if it has no context at all
    problem: str | None = None  # why it could not be read

    @classmethod
    def of(cls, record: Any) -> Self:
        """A record has a `question`, and either a `context` or a list of `contexts`."""
        if not isinstance(record, dict):
            return cls(problem="it is not an object with a question and a context")
        question = record.get("question")
        if isinstance(question, list | np.ndarray):
            return cls(problem="its question is a list, but a record holds one question (send a record for each)")
        if not isinstance(question, str):
            question = ""

        passages = record.get("contexts")
        if isinstance(passages, str) and record.get("context") is None:
            return cls(question, problem="its contexts is not a list (send one passage as its context)")
        if not isinstance(passages, list | np.ndarray) or not len(passages):
            passages = record.get("context")
        if passages is None:
            return cls(question)
        if not isinstance(passages, list | np.ndarray):
            passages = [passages]
        if not all(isinstance(passage, str) for passage in passages):
            return cls(question, problem="the passage is empty or is not text")
        return cls(question, list(passages))

    def error(self, has_documents: bool) -> str | None:
        """Why no model could answer it, in the words that `predict` uses."""
        row = Row(place="", question=self.question, context="".join(self.passages or ()), problem=self.problem)
        return row_error(row, passage_optional=has_documents and self.passages is None)


class Outcome(NamedTuple):
    """What became of one record."""

    query: Query
    answers: Sequence[Answer]  # best first, and none if there is an error
    prediction: dict[str, Any]  # what the caller gets


def answer_queries(
    reader: Reader, queries: Sequence[Query], top_k: int, min_score: float, documents: Documents | None = None
) -> list[Outcome]:
    """A query with no context is answered from the `documents`. Raises SpanflowError if none can be answered."""
    errors = [query.error(has_documents=documents is not None) for query in queries]
    refusals = reader.refusals(["" if error else query.question for query, error in zip(queries, errors)])
    errors = [error or refusal for error, refusal in zip(errors, refusals)]
    if errors and all(errors):
        raise SpanflowError(f"No record can be answered. In the first, {errors[0]}.")

    outcomes = {
        row: Outcome(queries[row], answers=(), prediction=dict.fromkeys(ANSWER_FIELDS) | {"error": error})
        for row, error in enumerate(errors)
        if error
    }

    def add(rows: list[int], answers_by_row: Sequence[Sequence[Answer]], record: Callable[..., dict[str, Any]]) -> None:
        for row, answers in zip(rows, answers_by_row):
            outcomes[row] = Outcome(queries[row], answers, record(answers, top_k))

    rows = [row for row, query in enumerate(queries) if row not in outcomes and query.passages]
    questions = [queries[row].question for row in rows]
    contexts = [queries[row].passages or () for row in rows]
    add(rows, reader.top_many(questions, contexts, top_k, min_score=min_score), as_record)

    rows = [row for row in range(len(queries)) if row not in outcomes]
    if rows and documents is not None:
        from spanflow.qa_model.documents.answers import document_record

        questions = [queries[row].question for row in rows]
        add(rows, documents.top_many(reader, questions, top_k, min_score=min_score), document_record)
    return [outcomes[row] for row in range(len(queries))]
