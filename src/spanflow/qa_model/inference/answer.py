"""The inputs and outputs of a reader. This module imports no numerical library, so the command line can use it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar, get_type_hints

from spanflow.qa_model.data.text import has_surrogate
from spanflow.qa_model.errors import SpanflowError

Context = str | Sequence[str]  # one passage, or several to look through
T = TypeVar("T")

MAX_ANSWERS = 100  # the largest top_k
_CHARACTERS_PER_QUESTION = 2048  # the average passage length that a full chunk has room for


@dataclass(frozen=True)
class Part:
    """One span of an answer that may have several: `passage_text[start:end] == text`."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Answer:
    """A span of a passage: `passage_text[start:end] == answer`. It is empty if the model gives no answer.

    A model that has learnt answers in several parts lists them all in `parts`. The span is then the surest of them.
    """

    answer: str
    start: int
    end: int
    score: float  # from 0 to 1: an estimate of its F1 against the right answer
    passage: int = 0  # the index of its passage, if the context has several
    parts: tuple[Part, ...] | None = None  # in the passage's order; None if the model has not learnt any

    @property
    def texts(self) -> list[str]:
        """The text of each part, from any model. There is none if the model gives no answer."""
        if self.parts:
            return [part.text for part in self.parts]
        return [self.answer] if self.answer else []

    @property
    def text(self) -> str:
        """The whole answer in one line, for a person to read."""
        return "; ".join(self.texts)


ANSWER_FIELDS: dict[str, type] = {name: kind for name, kind in get_type_hints(Answer).items() if name != "parts"}


def as_record(answers: Sequence[Answer], top_k: int) -> dict[str, Any]:
    """Return one question's result as `ask`, `predict` and a served model give it.

    It has the fields of the best answer and, if `top_k` is above 1, all the answers under "answers".
    """
    record = _fields(answers[0])
    if top_k > 1:
        record["answers"] = [_fields(answer) for answer in answers]
    return record


def _fields(answer: Answer) -> dict[str, Any]:
    fields = asdict(answer)
    parts = fields.pop("parts")
    return fields if parts is None else fields | {"parts": list(parts)}


def passages_in(context: Context) -> Sequence[str]:
    """Return a context as a list of passages. An empty list counts as one empty passage."""
    if isinstance(context, str):
        return [context]
    return context or [""]


def chunks(questions: Iterable[T], context: Callable[[T], Context], most: int = 2048) -> Iterator[list[T]]:
    """Split questions into consecutive lists that are small enough to answer at once, which bounds the memory.

    A chunk ends after `most` questions, or sooner if their passages are long. `context` gets a question's context.
    """
    max_characters = most * _CHARACTERS_PER_QUESTION
    chunk: list[T] = []
    characters = 0
    for question in questions:
        chunk.append(question)
        characters += sum(len(passage) for passage in passages_in(context(question)))
        if len(chunk) == most or characters >= max_characters:
            yield chunk
            chunk = []
            characters = 0
    if chunk:
        yield chunk


def validate_min_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise SpanflowError(f"The minimum score must be from 0 to 1, not {min_score}.")


def validate_inputs(questions: Sequence[str], contexts: Sequence[Context], top_k: int) -> None:
    """Raise a SpanflowError for input that a reader cannot take. Callers may pass anything, whatever the types say."""
    if not 1 <= top_k <= MAX_ANSWERS:
        raise SpanflowError(f"top_k must be from 1 to {MAX_ANSWERS}, not {top_k}.")
    if len(questions) != len(contexts):
        raise SpanflowError(f"There are {len(questions)} questions but {len(contexts)} contexts.")
    for number, (question, context) in enumerate(zip(questions, contexts), start=1):
        passages: Sequence[Any] = context if isinstance(context, list | tuple) else [context]
        texts = [question, *passages]
        if not all(isinstance(text, str) for text in texts) or not question.strip():
            raise SpanflowError(f"Question {number} is empty, or it or its context is not text.")
        if any(has_surrogate(text) for text in texts):
            raise SpanflowError(f"Question {number} or its context holds half of a Unicode surrogate pair.")
        if not any(passage.strip() for passage in passages):
            which = f" of question {number}" if len(questions) > 1 else ""
            raise SpanflowError(f"The passage{which} is empty.")
