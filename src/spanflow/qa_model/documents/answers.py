"""Answering from a collection: retrieve a few chunks, read them, and say where in which file the answer is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from spanflow.qa_model.data.text import words
from spanflow.qa_model.documents.chunks import sentence_around
from spanflow.qa_model.inference.answer import MAX_ANSWERS, Answer, as_record, validate_inputs, validate_min_score
from spanflow.qa_model.inference.rows import spans_of

if TYPE_CHECKING:
    from spanflow.qa_model.documents.index import Excerpt, Retriever
    from spanflow.qa_model.inference.reader import Reader

CHUNKS_TO_READ = 5
# A reader finds a likely answer in almost any text. So a chunk's logits are lowered by this much, times the share by
# which its BM25 score falls short of the best.
_RETRIEVAL_WEIGHT = 20.0
_MAX_SHORTFALL = 0.2  # a chunk that falls shorter could hardly win, and is not read
_SECOND_LOOK_CHARACTERS = 300  # on each side of an answer
DOCUMENT_ANSWER_FIELDS: dict[str, type] = {
    "answer": str, "start": int, "end": int, "score": float, "file": str, "page": int, "sentence": str
}  # fmt: skip
_NOT_IN_RECORDS = ("passage", "context", "context_start")


@dataclass(frozen=True)
class DocumentAnswer(Answer):
    """An answer from a document. Its offsets count the characters of the document's extracted text."""

    file: str | None = None  # None if there is no answer
    page: int | None = None  # counted from 1, if the format has pages
    sentence: str = ""  # the sentence around the answer
    context: str = ""  # the excerpt that holds the answer; if there is none, the one that matched the question best
    context_start: int = 0


def document_record(answers: Sequence[DocumentAnswer], top_k: int) -> dict[str, Any]:
    """Return one question's result as `ask`, `predict` and a served model give it with documents."""
    record = as_record(answers, top_k)
    for fields in (record, *record.get("answers", ())):
        for name in _NOT_IN_RECORDS:
            del fields[name]
    return record


def find_answers(
    reader: Reader, retriever: Retriever, questions: Sequence[str], top_k: int = 1, min_score: float = 0.0
) -> list[list[DocumentAnswer]]:
    """Return up to `top_k` answers to each question, best first. If there is no answer, the first is empty."""
    questions = list(questions)
    validate_inputs(questions, contexts=questions, top_k=top_k)  # the passages are yet to be found
    validate_min_score(min_score)
    reader.require_readable(questions)
    excerpts = [retrieve(retriever, question, top_k) for question in questions]
    return read_excerpts(reader, questions, excerpts, top_k, min_score)


def retrieve(retriever: Retriever, question: str, top_k: int = 1) -> list[Excerpt]:
    """The excerpts that are worth reading for this many answers. There are none if no document has a word of it."""
    excerpts = retriever.search(question, max(CHUNKS_TO_READ, top_k))
    close_ones = sum(shortfall <= _MAX_SHORTFALL for shortfall in _shortfalls(excerpts))
    return excerpts[: max(close_ones, top_k)]


def read_excerpts(
    reader: Reader,
    questions: Sequence[str],
    excerpts: Sequence[Sequence[Excerpt]],
    top_k: int = 1,
    min_score: float = 0.0,
) -> list[list[DocumentAnswer]]:
    """Answer each question from the excerpts at the same index."""
    with_spares = min(2 * top_k - 1, MAX_ANSWERS)  # chunks overlap, so two of them can give the same answer
    rows = [row for row, found in enumerate(excerpts) if found]
    contexts = [[excerpt.text for excerpt in excerpts[row]] for row in rows]
    nbests = reader.nbest([questions[row] for row in rows], contexts, with_spares)

    results = [[DocumentAnswer(**vars(reader.no_answer))] for _ in questions]
    for row, context, nbest in zip(rows, contexts, nbests):
        nbest.handicap([_RETRIEVAL_WEIGHT * shortfall for shortfall in _shortfalls(excerpts[row])])
        results[row] = []
        for answer in reader.decide(nbest, context, with_spares, min_score):
            excerpt = excerpts[row][answer.passage]
            results[row].append(_located(answer, excerpt, offset=excerpt.chunk.start))
        results[row] = _without_overlaps(results[row])[:top_k]
    _complete_cut_answers(reader, questions, excerpts, results)
    return [_without_overlaps(answers) for answers in results]


def evidence(text: str, answer: Answer) -> str:
    """The sentence around each part of an answer, whose offsets are into `text`."""
    return " ".join(dict.fromkeys(sentence_around(text, start, end) for start, end in spans_of(answer)))


def _shortfalls(excerpts: Sequence[Excerpt]) -> list[float]:
    return [1 - excerpt.relevance / excerpts[0].relevance for excerpt in excerpts]


def _located(answer: Answer, excerpt: Excerpt, offset: int) -> DocumentAnswer:
    """Place an answer in its document. It was found in a passage that starts at `offset` there."""
    wide_start = excerpt.chunk.wide_start
    if not answer.answer:
        return DocumentAnswer(**vars(answer), context=excerpt.wide_text, context_start=wide_start)
    return DocumentAnswer(
        **vars(_shifted(answer, offset)),
        file=excerpt.file,
        page=excerpt.page_at(offset + answer.start),
        sentence=evidence(excerpt.wide_text, _shifted(answer, offset - wide_start)),
        context=excerpt.wide_text,
        context_start=wide_start,
    )


def _shifted(answer: Answer, by: int) -> Answer:
    parts = answer.parts and tuple(replace(part, start=part.start + by, end=part.end + by) for part in answer.parts)
    return replace(answer, start=answer.start + by, end=answer.end + by, parts=parts)


def _complete_cut_answers(
    reader: Reader,
    questions: Sequence[str],
    excerpts: Sequence[Sequence[Excerpt]],
    results: list[list[DocumentAnswer]],
) -> None:
    """Read again around each answer that runs up to its chunk's edge, and let it grow if it goes on past that edge.

    One in several parts is left as it is, since the second look would not see them all.
    """
    at_edges = []
    passages = []
    for row, answers in enumerate(results):
        for rank, answer in enumerate(answers):
            if len(answer.texts) == 1 and _is_at_an_edge(answer, excerpts[row][answer.passage]):
                start = max(answer.start - _SECOND_LOOK_CHARACTERS - answer.context_start, 0)
                end = answer.end + _SECOND_LOOK_CHARACTERS - answer.context_start
                at_edges.append((row, rank, answer.context_start + start))
                passages.append(answer.context[start:end])

    second_looks = reader.answer_many([questions[row] for row, _, _ in at_edges], passages)
    for (row, rank, offset), second_look in zip(at_edges, second_looks):
        first = results[row][rank]
        excerpt = excerpts[row][first.passage]
        second = _located(replace(second_look, score=first.score, passage=first.passage), excerpt, offset)
        crosses_the_edge = second.start < excerpt.chunk.start or second.end > excerpt.chunk.end
        if crosses_the_edge and _overlap(first, second):
            results[row][rank] = second


def _is_at_an_edge(answer: DocumentAnswer, excerpt: Excerpt) -> bool:
    """Whether no word lies between the answer and an edge of its chunk that the document goes on beyond."""
    chunk = excerpt.chunk
    at_start = chunk.wide_start < chunk.start and not words(excerpt.text[: answer.start - chunk.start])
    at_end = chunk.end < chunk.wide_end and not words(excerpt.text[answer.end - chunk.start :])
    return at_start or at_end


def _overlap(a: DocumentAnswer, b: DocumentAnswer) -> bool:
    return a.file == b.file and a.start < b.end and b.start < a.end


def _without_overlaps(answers: Sequence[DocumentAnswer]) -> list[DocumentAnswer]:
    kept: list[DocumentAnswer] = []
    for answer in answers:
        if not any(_overlap(answer, better) for better in kept):
            kept.append(answer)
    return kept
