"""Reading a Parquet table without holding all of it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def batches(path: Path, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    return file.iter_batches(4096, columns=columns, use_threads=False)


def take(path: Path, rows: np.ndarray) -> pa.Table:
    """These rows, which are in order, without ever holding the others."""
    parts, first = [], 0
    for batch in batches(path):
        low, high = rows.searchsorted([first, first + len(batch)])
        parts.append(batch.take(rows[low:high] - first))
        first += len(batch)
    return pa.Table.from_batches(parts)
