"""The Parquet tables that training reads, as arrays."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.tokens import Ints, Ragged
from spanflow.qa_model.data.windows import Windows


def list_column(rows: Ragged) -> pa.Array:
    return pa.LargeListArray.from_arrays(rows.bounds, np.ascontiguousarray(rows.values))


def _ids(path: Path) -> Ragged:
    ids = pq.ParquetFile(path).read(["ids"])["ids"].combine_chunks()
    return Ragged(ids.values.to_numpy(), ids.offsets.to_numpy())


def read_windows(tokenized: Path, filtered: Path, question_tokens: int) -> tuple[Windows, Ints]:
    """The training windows and their labels, [windows, 2]: 1 + the answer's first and last token, or 0 and 0."""
    table = pq.ParquetFile(filtered / "windows.parquet").read()
    *places, first, last = (
        table[name].to_numpy() for name in ("question", "passage", "offset", "length", "first", "last")
    )
    question, passage, offset, length = places
    questions, passages = _ids(tokenized / "questions.parquet"), _ids(tokenized / "passages.parquet")
    windows = Windows(questions, passages, question, passage, offset, length, question_tokens)
    return windows, np.stack([first, last], axis=1).astype(np.int64)
