"""Soft targets for knowledge distillation: a teacher's likeliest starts and ends for each question, with their logits.

`compute_teacher_logits` stores them as character offsets, so one pass of the teacher serves a student with any
tokenizer or window size. `SoftTargets` maps them to the student's own tokens. The loss is in `loss.py`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.parquet import batches
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokens import Ints, Ragged, Tokens, answer_tokens
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.inference.answer import chunks
from spanflow.qa_model.inference.postprocess import WindowLogits, by_question, merge_windows
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.progress import log_progress

SOFT_TARGETS_FILE = "lessons.parquet"
TOP_K = 16  # starts, and as many ends
_NO_ANSWER = -1  # in place of a character offset or a token index
_SCHEMA = pa.schema({"characters": pa.list_(pa.int32(), 2 * TOP_K), "logits": pa.list_(pa.float32(), 2 * TOP_K)})


def compute_teacher_logits(teacher: Path, train: Path, device: str, out: Path) -> dict[str, Any]:
    """Run the bundle `teacher` on the training split, and write its soft targets into `out`.

    On a GPU the full model is used, as an int8 model would leave the GPU idle.
    """
    reader = Reader.load(teacher, pick_device(device).type).reading_everything()
    questions = QuestionSet.read(train).one_for_each_part()
    question_chunks = chunks(questions.questions, lambda question: question.context)
    with pq.ParquetWriter(out / SOFT_TARGETS_FILE, _SCHEMA) as writer:
        for chunk in log_progress("teach", question_chunks, len(questions)):
            writer.write_table(_soft_target_table(reader, QuestionSet(chunk)))
    return {}


class SoftTargets:
    """The stored soft targets, mapped to the tokens of the student's tokenizer."""

    def __init__(self, folder: Path, tokenized: Path) -> None:
        table = pq.ParquetFile(folder / SOFT_TARGETS_FILE).read()
        self.logits = _from_column(table["logits"])
        self.tokens = _token_indices(_from_column(table["characters"]), tokenized)

    def for_windows(self, windows: Windows, rows: Ints) -> tuple[Ints, np.ndarray]:
        """Return the teacher's slots and their logits, both [B, TOP_K, 2]. A token outside its window is slot 0."""
        questions = windows.question[rows]
        slots = self.tokens[questions] - windows.offset[rows, None, None] + 1
        in_window = (slots > 0) & (slots <= windows.length[rows, None, None])
        return np.where(in_window, slots, 0), self.logits[questions]


def _soft_target_table(reader: Reader, questions: QuestionSet) -> pa.Table:
    window_logits = reader.window_logits(questions.texts, questions.contexts)
    top = [_top_k(windows) for windows in by_question(window_logits, len(questions))]
    characters, logits = zip(*top)
    return pa.table([_to_column(characters), _to_column(logits)], schema=_SCHEMA)


def _top_k(windows: list[WindowLogits]) -> tuple[np.ndarray, np.ndarray]:
    """Return the character offsets of one question's likeliest starts and ends, and their logits, both [TOP_K, 2]."""
    characters = np.full((TOP_K, 2), _NO_ANSWER, np.int32)
    logits = np.full((TOP_K, 2), -np.inf, np.float32)
    if not windows:  # the teacher's tokenizer finds nothing in the passage
        logits[0] = 0
        return characters, logits
    passage = merge_windows(windows)
    token_offsets = np.stack([passage.starts, passage.ends], axis=1)
    slot_offsets = np.concatenate([[[_NO_ANSWER, _NO_ANSWER]], token_offsets])
    best_slots = np.argsort(-passage.logits, axis=0)[:TOP_K]
    characters[: len(best_slots)] = np.take_along_axis(slot_offsets, best_slots, axis=0)
    logits[: len(best_slots)] = np.take_along_axis(passage.logits, best_slots, axis=0)
    return characters, logits


def _token_indices(characters: Ints, tokenized: Path) -> Ints:
    """Map character offsets, [questions, TOP_K, 2], to token indices in each question's passage."""
    passage_of = pq.ParquetFile(tokenized / "questions.parquet").read(["passage"])["passage"].to_numpy()
    indices = np.empty_like(characters)
    first_passage = 0
    for batch in batches(tokenized / "passages.parquet", ["ids", "starts", "ends"]):
        tokens = Tokens(*(Ragged(column.values.to_numpy(), column.offsets.to_numpy()) for column in batch.columns))
        questions = np.flatnonzero((passage_of >= first_passage) & (passage_of < first_passage + len(batch)))
        passages = passage_of[questions, None] - first_passage
        offsets = characters[questions]
        starts, ends = answer_tokens(tokens, passages, offsets[..., 0], offsets[..., 1])
        indices[questions] = np.where(offsets < 0, _NO_ANSWER, np.stack([starts, ends], axis=-1))
        first_passage += len(batch)
    return indices


def _to_column(rows: tuple[np.ndarray, ...]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(np.ravel(rows), 2 * TOP_K)


def _from_column(column: pa.ChunkedArray) -> np.ndarray:
    return column.combine_chunks().flatten().to_numpy().reshape(-1, TOP_K, 2)
