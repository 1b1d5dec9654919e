"""Answers from a trained model. Validation, evaluation, the command line and the served model all come through here."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from spanflow.qa_model.bundle import INT8, Card, Reading, seen_by
from spanflow.qa_model.data.subwords import SubwordTokenizer, longest_input
from spanflow.qa_model.data.tokens import Tokenizer
from spanflow.qa_model.data.windows import Windows, cut
from spanflow.qa_model.decoding import best_spans
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.evaluation.calibration import calibrated
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.int8.runtime import Int8

_QUESTIONS_AT_ONCE = 2048


class Scorer(Protocol):
    """A torch model, or its int8 form. torch is imported only for the first, as that takes seconds."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def describe(self) -> tuple[str, int]:
        """Where it runs, and how many parameters it has."""

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Each window's row and its logits, [1 + length, 2], in any order."""


@dataclass(frozen=True)
class Answer:
    """`context[start:end] == answer`, which is empty if there is none. `score` is the chance of an exact match."""

    answer: str
    start: int
    end: int
    score: float


class Candidate(NamedTuple):
    logit: float
    start: int
    end: int
    probability: float


@dataclass
class Finding:
    """What the windows of one question offer, before the choice between answering and abstaining."""

    candidates: list[Candidate] = field(default_factory=list)  # best first
    no_answer_logit: float = np.inf  # from the window that is surest that it holds the answer
    no_answer_probability: float = 1.0

    @property
    def margin(self) -> float:
        return self.candidates[0].logit - self.no_answer_logit if self.candidates else -np.inf


class Reader:
    def __init__(self, model: Scorer, reading: Reading, seen: np.ndarray | None = None) -> None:
        self.model, self.reading, self.seen = model, reading, seen

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto", full: bool = False) -> Self:
        """A bundle that has an int8 reader answers with it, unless asked for a GPU or for the `full` model."""
        folder = Path(folder)
        try:
            card, seen = Card.load(folder), seen_by(folder)
            if card.int8 and device in ("auto", "cpu") and not full:
                return cls(Int8((folder / INT8).read_bytes(), SubwordTokenizer.load(folder)), card.int8, seen)
            from spanflow.qa_model.devices import pick_device
            from spanflow.qa_model.models import ARCHITECTURES

            model = ARCHITECTURES[card.architecture].load(folder)
        except SpanflowError:
            raise
        except Exception as error:  # tokenizers raises nothing narrower
            raise SpanflowError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from None
        return cls(model.to(pick_device(device)), card.reading, seen)

    @classmethod
    def from_hugging_face(cls, name: str, device: str = "auto", abstain: bool = False) -> Self:
        """A reader trained elsewhere. Nothing says whether it has learnt to abstain, so the caller does."""
        from spanflow.qa_model.devices import pick_device
        from spanflow.qa_model.models import Transformer

        revision = revision_of(name)
        model = Transformer.from_reader(name, revision, SubwordTokenizer.from_encoder(name, revision))
        room = longest_input(name, revision)
        question = min(Reading.question, room // 4)
        window = min(Reading.window, room - question)
        overlap = min(Reading.overlap, window // 2)
        reading = Reading(window, overlap, question, abstain_below=0.0 if abstain else None)
        return cls(model.to(pick_device(device)), reading)

    def answer(self, question: str, context: str) -> Answer:
        return self.answer_many([question], [context])[0]

    def answer_many(self, questions: Sequence[str], contexts: Sequence[str]) -> list[Answer]:
        """One answer for each question, from the context beside it."""
        return [self.decide(found, context) for found, context in zip(self.find(questions, contexts), contexts)]

    def decide(self, found: Finding, context: str) -> Answer:
        threshold = self.reading.abstain_below
        if not found.candidates or (threshold is not None and found.margin < threshold):
            start, end, probability = 0, 0, found.no_answer_probability
        else:
            _, start, end, probability = found.candidates[0]
        return Answer(context[start:end], start, end, calibrated(probability, *self.reading.calibration))

    def find(self, questions: Sequence[str], contexts: Sequence[str]) -> Iterator[Finding]:
        if len(questions) != len(contexts):
            raise SpanflowError(f"There are {len(questions)} questions but {len(contexts)} contexts.")
        for at, (question, context) in enumerate(zip(questions, contexts)):
            if not (isinstance(question, str) and isinstance(context, str) and question.strip()):
                raise SpanflowError(f"Question {at + 1} is empty, or it or its context is not text.")
        for at in range(0, len(questions), _QUESTIONS_AT_ONCE):
            yield from self._find(questions[at : at + _QUESTIONS_AT_ONCE], contexts[at : at + _QUESTIONS_AT_ONCE])

    def _find(self, questions: Sequence[str], contexts: Sequence[str]) -> list[Finding]:
        reading, tokenizer = self.reading, self.model.tokenizer
        distinct = {context: at for at, context in enumerate(dict.fromkeys(contexts))}
        passages = tokenizer.passages(list(distinct))
        passage_of = np.array([distinct[context] for context in contexts])
        owner, offset, length = cut(passages.ids.lengths[passage_of], reading.window, reading.overlap)
        asked = tokenizer.questions(questions)
        windows = Windows(asked, passages.ids, owner, passage_of[owner], offset, length, reading.question)

        findings = [Finding() for _ in questions]
        for row, logits in self.model.logits(windows):
            found, context, total = findings[owner[row]], contexts[owner[row]], float(np.logaddexp.reduce(logits).sum())
            starts, ends = (edges[windows.passage[row]][offset[row] :] for edges in (passages.starts, passages.ends))
            if (outside := float(logits[0].sum())) < found.no_answer_logit:
                found.no_answer_logit, found.no_answer_probability = outside, np.exp(outside - total)
            for first, last, logit in best_spans(logits[1:, 0], logits[1:, 1], reading.decoder, reading.answer):
                start, end = _tidy(context, int(starts[first]), int(ends[last]))
                if start < end:
                    found.candidates.append(Candidate(logit, start, end, np.exp(logit - total)))
                    break  # a later span is wanted only if this one is nothing but white space
        for found in findings:
            found.candidates.sort(reverse=True)
        return findings


def _tidy(text: str, start: int, end: int) -> tuple[int, int]:
    """Some tokenizers count the space before a word as part of it, and some drop the accent after its last letter."""
    while end < len(text) and unicodedata.combining(text[end]):
        end += 1
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())
