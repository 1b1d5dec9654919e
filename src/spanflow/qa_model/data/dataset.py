"""Loading the training windows from Parquet. Token ids stay on disk, so that a large corpus needs little memory."""

import tempfile
import weakref
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from spanflow.qa_model.data.parquet import batches
from spanflow.qa_model.data.tokens import Ints, Ragged
from spanflow.qa_model.data.windows import Windows

OTHER_ANSWERS_FILE = "other_answers.npy"
_BYTES_PER_ID = 4


def read_windows(tokenized: Path, filtered: Path, question_tokens: int) -> tuple[Windows, Ints]:
    """Load the training windows and their labels, from the outputs of the tokenize and filter stages.

    The labels have shape [windows, 2]: the answer's first and last token in the window, counted from 1. Both are 0 if
    the window does not hold the answer.
    """
    columns = ["question", "passage", "offset", "length", "first", "last"]
    parts = [np.stack(batch.columns, axis=1) for batch in batches(filtered / "windows.parquet", columns)]
    table = np.concatenate(parts)
    return windows_over(tokenized, table[:, :4], question_tokens), table[:, 4:]


def windows_over(tokenized: Path, table: Ints, question_tokens: int) -> Windows:
    """Windows on a tokenized corpus. Each row of `table` has a question, a passage, an offset and a length."""
    question, passage, offset, length = table.T
    return Windows(
        questions=_read_token_ids(tokenized / "questions.parquet"),
        passages=_read_token_ids(tokenized / "passages.parquet"),
        question=question,
        passage=passage,
        offset=offset,
        length=length,
        question_tokens=question_tokens,
    )


def read_other_answers(tokenized: Path, windows: Windows) -> Ints:
    """Load the accepted answers that come after a question's first, as labels of shape [windows, answers, 2].

    Both ends are 0 if the window does not hold that answer, or if its question has fewer.
    """
    question, rank, first, last = np.load(tokenized / OTHER_ANSWERS_FILE).T
    in_passage = np.zeros((len(windows.questions), rank.max(initial=-1) + 1, 2), np.int32)
    in_passage[question, rank] = np.stack([first, last], axis=1) + 1
    in_window = in_passage[windows.question] - windows.offset[:, None, None]
    is_inside = (in_window > 0) & (in_window <= windows.length[:, None, None])
    return in_window * is_inside.all(axis=2, keepdims=True)


def list_column(rows: Ragged) -> pa.Array:
    """The rows as an Arrow column of lists."""
    return pa.LargeListArray.from_arrays(rows.bounds, np.ascontiguousarray(rows.values))


class _DiskArray:
    """Token ids in a temporary file, sliced like an array. Parquet itself cannot be read a row at a time."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, self.file.close)

    def __getitem__(self, part: slice) -> Ints:
        self.file.seek(_BYTES_PER_ID * int(part.start))
        content = self.file.read(_BYTES_PER_ID * int(part.stop - part.start))
        return np.frombuffer(content, np.int32)


def _read_token_ids(path: Path) -> Ragged:
    """The file's `ids` column, with its values in a temporary file."""
    values = _DiskArray()
    lengths = [np.zeros(1, np.int64)]  # so that the bounds start at 0
    for batch in batches(path, ["ids"]):
        values.file.write(batch["ids"].flatten().to_numpy())
        lengths.append(np.diff(batch["ids"].offsets))
    bounds = np.cumsum(np.concatenate(lengths))
    return Ragged(cast(Ints, values), bounds)
