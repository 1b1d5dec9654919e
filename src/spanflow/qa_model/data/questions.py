"""A set of labelled questions, stored as two Parquet tables so that each passage is kept and tokenized once."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.fingerprints import stable_hash
from spanflow.qa_model.data.parquet import batches, take

_QUESTIONS = pa.schema(
    {
        "id": pa.string(),
        "passage": pa.int32(),
        "text": pa.string(),
        "answers": pa.list_(pa.string()),
        "start": pa.int32(),
    }
)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Questions make no cycles, but while they pile up the collector would walk them all again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Question(NamedTuple):
    id: str  # the user's own, which need not be unique
    context: str
    text: str
    answers: list[str]  # empty if unanswerable
    start: int | None = None  # of the first answer, which is the one that training uses


@dataclass(frozen=True)
class QuestionSet:
    questions: list[Question]

    def __len__(self) -> int:
        return len(self.questions)

    @property
    def texts(self) -> list[str]:
        return [question.text for question in self.questions]

    @property
    def contexts(self) -> list[str]:
        return [question.context for question in self.questions]

    @property
    def answers(self) -> list[list[str]]:
        return [question.answers for question in self.questions]

    @property
    def has_unanswerable(self) -> bool:
        return not all(self.answers)

    def passages(self) -> tuple[list[str], list[int]]:
        """The distinct passages, and which of them each question is about."""
        rows: dict[str, int] = {}
        passage_of = [rows.setdefault(question.context, len(rows)) for question in self.questions]
        return list(rows), passage_of

    def take(self, rows: Iterable[int]) -> Self:
        return type(self)([self.questions[row] for row in rows])

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        passages, passage_of = self.passages()
        ids, _, texts, answers, starts = zip(*self.questions)
        pq.write_table(pa.table({"text": pa.array(passages, pa.large_string())}), folder / "passages.parquet")
        pq.write_table(
            pa.table([ids, passage_of, texts, answers, starts], schema=_QUESTIONS), folder / "questions.parquet"
        )

    @classmethod
    def read(cls, folder: Path, limit: int | None = None) -> Self:
        """With a `limit`, questions are picked by their passage's hash, so the pick barely changes as the set grows."""
        asked, passages = folder / "questions.parquet", folder / "passages.parquet"
        passage_of = pq.ParquetFile(asked).read(["passage"])["passage"].to_numpy()
        rows = np.arange(len(passage_of))
        if limit and limit < len(rows):
            hashes = [stable_hash(text) for batch in batches(passages) for text in batch["text"].to_pylist()]
            rows = np.sort(np.argsort(np.array(hashes)[passage_of], kind="stable")[:limit])
        wanted = np.unique(passage_of[rows])
        texts = dict(zip(wanted.tolist(), take(passages, wanted)["text"].to_pylist()))
        ids, numbers, *rest = take(asked, rows).to_pydict().values()
        return cls(list(map(Question, ids, map(texts.__getitem__, numbers), *rest)))
