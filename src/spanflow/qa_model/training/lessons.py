"""A teacher's opinions, moved from characters to the student's own tokens and windows."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from spanflow.qa_model.data.parquet import batches
from spanflow.qa_model.data.tokens import Ints, Ragged, Tokens, answer_tokens
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.training.teaching import LESSONS, PLACES


class Lessons:
    def __init__(self, taught: Path, tokenized: Path) -> None:
        table = pq.ParquetFile(taught / LESSONS).read()
        characters, self.logits = (each.combine_chunks().flatten().to_numpy().reshape(-1, PLACES, 2) for each in table)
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
