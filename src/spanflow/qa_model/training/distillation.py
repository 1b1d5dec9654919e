"""A teacher's opinion of each training question: its likeliest starts and ends, as characters, with their logits.

Characters suit any student, so one reading serves whatever tokenizer, caps and settings come after.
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
TOP_K = 16  # for each of start and end; the character -1 stands for "no answer"


def _lesson(pages: list[WindowLogits]) -> tuple[np.ndarray, np.ndarray]:
    characters, logits = np.full((TOP_K, 2), -1, np.int32), np.full((TOP_K, 2), -np.inf, np.float32)
    if not pages:  # the teacher's tokenizer finds nothing in the passage
        logits[0] = 0
        return characters, logits
    page = merge_windows(pages)
    best = np.argsort(-page.logits, axis=0)[:TOP_K]
    edges = np.concatenate([[[-1, -1]], np.stack([page.starts, page.ends], axis=1)])
    characters[: len(best)], logits[: len(best)] = (np.take_along_axis(each, best, 0) for each in (edges, page.logits))
    return characters, logits


def compute_teacher_logits(teacher: Path, train: Path, device: str, out: Path) -> dict[str, Any]:
    """On a GPU the full model reads, as an int8 reader would leave the card idle."""
    reader, questions = Reader.load(teacher, pick_device(device).type), QuestionSet.read(train)
    schema = pa.schema({"characters": pa.list_(pa.int32(), 2 * TOP_K), "logits": pa.list_(pa.float32(), 2 * TOP_K)})
    with pq.ParquetWriter(out / SOFT_TARGETS_FILE, schema) as writer:
        batches = chunks(questions.questions, lambda each: each.context)
        for some in map(QuestionSet, log_progress("teach", batches, len(questions))):
            lessons = map(_lesson, by_question(reader.window_logits(some.texts, some.contexts), len(some)))
            columns = (pa.FixedSizeListArray.from_arrays(np.ravel(each), 2 * TOP_K) for each in zip(*lessons))
            writer.write_table(pa.table(list(columns), schema=schema))
    return {}


# A teacher's opinions, moved from characters to the student's own tokens and windows.


class SoftTargets:
    def __init__(self, taught: Path, tokenized: Path) -> None:
        table = pq.ParquetFile(taught / SOFT_TARGETS_FILE).read()
        characters, self.logits = (each.combine_chunks().flatten().to_numpy().reshape(-1, TOP_K, 2) for each in table)
        passage_of = pq.ParquetFile(tokenized / "questions.parquet").read(["passage"])["passage"].to_numpy()
        self.tokens, first = np.empty_like(characters), 0
        for batch in batches(tokenized / "passages.parquet", ["ids", "starts", "ends"]):
            tokens = Tokens(*(Ragged(each.values.to_numpy(), each.offsets.to_numpy()) for each in batch.columns))
            on = np.flatnonzero((passage_of >= first) & (passage_of < first + len(batch)))
            places = answer_tokens(tokens, passage_of[on, None] - first, characters[on, :, 0], characters[on, :, 1])
            self.tokens[on] = np.where(characters[on] < 0, -1, np.stack(places, axis=-1))
            first += len(batch)

    def of(self, windows: Windows, rows: Ints) -> tuple[Ints, np.ndarray]:
        """Slots and their logits, both [B, PLACES, 2]. A place outside the window speaks for slot 0."""
        question = windows.question[rows]
        slots = self.tokens[question] - windows.offset[rows, None, None] + 1
        return np.where((slots > 0) & (slots <= windows.length[rows, None, None]), slots, 0), self.logits[question]
