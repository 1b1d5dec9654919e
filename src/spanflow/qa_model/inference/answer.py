"""What a reader can be asked, and the shape of what it answers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar, get_type_hints

from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.errors import SpanflowError

Context = str | Sequence[str]  # one passage, or many to look through
MAX_ANSWERS = 100  # to one question
_CHARACTERS_FOR_EACH = 2048
T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    """`context[start:end] == answer`, which is empty if there is none. `score` is the chance of an exact match."""

    answer: str
    start: int
    end: int
    score: float
    passage: int = 0  # which of several it is from


ANSWER_FIELDS: dict[str, type] = get_type_hints(Answer)


def as_record(answers: Sequence[Answer], top_k: int) -> dict[str, Any]:
    """How `ask`, `predict` and a served model give a question's result: the best answer, and all if more were asked."""
    return asdict(answers[0]) | ({"answers": list(map(asdict, answers))} if top_k > 1 else {})


def chunks(questions: Iterable[T], context: Callable[[T], Context], most: int = 2048) -> Iterator[list[T]]:
    """Runs of questions to read together, few enough and on little enough text to bound the memory."""
    chunk, characters = list[T](), 0
    for question in questions:
        chunk.append(question)
        characters += sum(map(len, passages_in(context(question))))
        if len(chunk) == most or characters >= most * _CHARACTERS_FOR_EACH:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def passages_in(context: Context) -> Sequence[str]:
    return [context] if isinstance(context, str) else context or [""]


def validate_inputs(questions: Sequence[str], contexts: Sequence[Context], top_k: int) -> None:
    if not 1 <= top_k <= MAX_ANSWERS:
        raise SpanflowError(f"top_k is from 1 to {MAX_ANSWERS}, not {top_k}.")
    if len(questions) != len(contexts):
        raise SpanflowError(f"There are {len(questions)} questions but {len(contexts)} contexts.")
    for at, (question, context) in enumerate(zip(questions, contexts), start=1):
        texts: list[Any] = [question, *context] if isinstance(context, list | tuple) else [question, context]
        if not (all(isinstance(text, str) for text in texts) and question.strip()):
            raise SpanflowError(f"Question {at} is empty, or it or its context is not text.")
        if any(map(has_surrogate, texts)):
            raise SpanflowError(f"Question {at} or its context holds half of a Unicode surrogate pair.")
