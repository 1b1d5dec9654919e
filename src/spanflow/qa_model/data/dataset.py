"""The Parquet tables that training reads. Their tokens stay on disk, so that memory does not follow the data's size."""

import tempfile
import weakref
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from spanflow.qa_model.data.parquet import batches
from spanflow.qa_model.data.tokens import Ints, Ragged
from spanflow.qa_model.data.windows import Windows


def list_column(rows: Ragged) -> pa.Array:
    return pa.LargeListArray.from_arrays(rows.bounds, np.ascontiguousarray(rows.values))


class _Unpacked:
    """Ids in a temporary file, to be sliced like an array. Parquet itself cannot be read a row at a time."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, self.file.close)

    def __getitem__(self, part: slice) -> Ints:
        self.file.seek(4 * int(part.start))
        return np.frombuffer(self.file.read(4 * int(part.stop - part.start)), np.int32)


def _ids(path: Path) -> Ragged:
    values, lengths = _Unpacked(), [np.zeros(1, np.int64)]
    for batch in batches(path, ["ids"]):
        values.file.write(batch["ids"].flatten().to_numpy())
        lengths.append(np.diff(batch["ids"].offsets))
    return Ragged(cast(Ints, values), np.cumsum(np.concatenate(lengths)))


def read_windows(tokenized: Path, filtered: Path, question_tokens: int) -> tuple[Windows, Ints]:
    """The training windows and their labels, [windows, 2]: 1 + the answer's first and last token, or 0 and 0."""
    names = ["question", "passage", "offset", "length", "first", "last"]
    table = np.concatenate([np.stack(batch.columns, axis=1) for batch in batches(filtered / "windows.parquet", names)])
    question, passage, offset, length = table.T[:4]
    questions, passages = _ids(tokenized / "questions.parquet"), _ids(tokenized / "passages.parquet")
    windows = Windows(questions, passages, question, passage, offset, length, question_tokens)
    return windows, table[:, 4:]
