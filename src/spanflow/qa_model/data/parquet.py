"""Reading a Parquet file without holding all of it in memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def batches(path: Path, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Stream the file, a few thousand rows at a time."""
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    return file.iter_batches(batch_size=4096, columns=columns, use_threads=False)


def take(path: Path, rows: np.ndarray) -> pa.Table:
    """Read only these rows, whose indices must be sorted."""
    taken = []
    batch_start = 0
    for batch in batches(path):
        low, high = rows.searchsorted([batch_start, batch_start + len(batch)])
        taken.append(batch.take(rows[low:high] - batch_start))
        batch_start += len(batch)
    return pa.Table.from_batches(taken)
