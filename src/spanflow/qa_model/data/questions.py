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
from spanflow.qa_model.data.formats.rows import NO_EXTRAS
from spanflow.qa_model.data.parquet import batches, take

_QUESTIONS_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "passage": pa.int32(),
        "text": pa.string(),
        "answers": pa.list_(pa.string()),
        "start": pa.int32(),
        "extras": pa.map_(pa.string(), pa.string()),
        "parts": pa.list_(pa.list_(pa.string())),
        "part_starts": pa.list_(pa.int32()),
    }
)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector, for speed while many questions are created.

    Questions have no reference cycles, but as they pile up the collector would scan them all again and again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Question(NamedTuple):
    """A checked question, with its passage and its accepted answers."""

    id: str  # the user's own, which need not be unique
    context: str
    text: str
    answers: list[str]  # empty if unanswerable; of an answer in several parts, the first
    start: int | None = None  # the character offset of the first answer, which is the one that training uses
    extras: dict[str, str] = NO_EXTRAS  # the other columns of its row, as text
    parts: list[list[str]] | None = None  # if any answer has several, those of each answer
    part_starts: list[int] | None = None  # and then the offsets of the first answer's

    @property
    def accepted(self) -> list[list[str]]:
        """Each accepted answer, as the texts of its parts."""
        return self.parts or [[answer] for answer in self.answers]


@dataclass(frozen=True)
class QuestionSet:
    """A list of questions that can be written to a folder and read back."""

    questions: list[Question]

    def __len__(self) -> int:
        return len(self.questions)

    def without_extras(self) -> "QuestionSet":
        return QuestionSet(
            [question._replace(extras=NO_EXTRAS) if question.extras else question for question in self.questions]
        )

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
    def accepted(self) -> list[list[list[str]]]:
        return [question.accepted for question in self.questions]

    @property
    def has_parts(self) -> bool:
        return any(question.parts for question in self.questions)

    @property
    def has_unanswerable(self) -> bool:
        return not all(self.answers)

    def distinct_passages(self) -> list[str]:
        """Each passage once, in order of first appearance."""
        return list(dict.fromkeys(self.contexts))

    def passages(self) -> tuple[list[str], list[int]]:
        """The distinct passages, and for each question the index of its passage among them."""
        passages = self.distinct_passages()
        index_of = {passage: index for index, passage in enumerate(passages)}
        return passages, [index_of[question.context] for question in self.questions]

    def take(self, rows: Iterable[int]) -> Self:
        return type(self)([self.questions[row] for row in rows])

    def one_for_each_part(self) -> Self:
        """The set as training sees it, where each part of an answer is the label of a copy of its question.

        Every question keeps its row, and the copies come after them all.
        """
        originals = []
        copies = []
        for question in self.questions:
            if question.parts and question.part_starts:
                first_answer = question.parts[0]
                for text, start in zip(first_answer[1:], question.part_starts[1:]):
                    copies.append(Question(question.id, question.context, question.text, [text], start))
                whole_answers = [texts[0] for texts in question.parts if len(texts) == 1]
                question = question._replace(answers=first_answer[:1] if first_answer[1:] else whole_answers)
            originals.append(question)
        return type(self)(originals + copies)

    def write(self, folder: Path) -> None:
        """Write `passages.parquet` and `questions.parquet`."""
        folder.mkdir(parents=True, exist_ok=True)
        passages, passage_of = self.passages()
        ids, _, *other_columns = zip(*self.questions)
        passage_table = pa.table({"text": pa.array(passages, pa.large_string())})
        question_table = pa.table([ids, passage_of, *other_columns], schema=_QUESTIONS_SCHEMA)
        pq.write_table(passage_table, folder / "passages.parquet")
        pq.write_table(question_table, folder / "questions.parquet")

    @classmethod
    def read(cls, folder: Path, limit: int | None = None) -> Self:
        """Read all the questions, or a sample of `limit` of them that barely changes as the set grows."""
        questions_file = folder / "questions.parquet"
        passages_file = folder / "passages.parquet"
        passage_of = pq.ParquetFile(questions_file).read(["passage"])["passage"].to_numpy()
        if limit and limit < len(passage_of):
            rows = _stable_sample(passages_file, passage_of, limit)
        else:
            rows = np.arange(len(passage_of))

        passage_rows = np.unique(passage_of[rows])
        passage_texts = take(passages_file, passage_rows)["text"].to_pylist()
        text_of = dict(zip(passage_rows.tolist(), passage_texts))
        columns = take(questions_file, rows).to_pydict()
        contexts = [text_of[passage] for passage in columns["passage"]]
        # Test sets stored by 0.3.0 have no extras and no parts.
        extras = map(dict, columns.get("extras", [()] * len(rows)))
        parts = [columns[name] for name in ("parts", "part_starts") if name in columns]
        questions = map(
            Question, columns["id"], contexts, columns["text"], columns["answers"], columns["start"], extras, *parts
        )
        return cls(list(questions))


def _stable_sample(passages_file: Path, passage_of: np.ndarray, limit: int) -> np.ndarray:
    """The sorted row numbers of the `limit` questions whose passages have the lowest hashes."""
    passage_hashes = []
    for batch in batches(passages_file):
        passage_hashes += [stable_hash(text) for text in batch["text"].to_pylist()]
    question_hashes = np.array(passage_hashes)[passage_of]
    lowest = np.argsort(question_hashes, kind="stable")[:limit]
    return np.sort(lowest)
