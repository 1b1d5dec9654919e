"""Writing rows to a file, one at a time, in the format that its ending names."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.rows import NumberId
from spanflow.qa_model.errors import SpanflowError

Rows = Iterable[Mapping[str, Any]]
Schema = Mapping[str, type]
_FORMULA = re.compile(r"(?![-+]?\d+(?:[.,]\d+)*\Z)\s*[-=+@＝＋－＠]|[\t\r]")
_LAST_ROW = 1_048_575


def _json_lines(path: Path, columns: Schema, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            typed = {name: int(value) if isinstance(value, NumberId) else value for name, value in row.items()}
            print(json.dumps(typed), file=file)


def _delimited(separator: str, path: Path, columns: Schema, rows: Rows) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe before it.

    All text is quoted, or one that splits at semicolons would start a cell in the middle of it.
    """
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        file.write(separator.join(columns) + "\r\n")
        for row in rows:
            cells = map(row.get, columns)
            writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)


def _workbook(path: Path, columns: Schema, rows: Rows) -> None:
    from xlsxwriter import Workbook

    with path.open("wb") as file, Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list(columns))
        for number, row in enumerate(rows, start=1):
            if number > _LAST_ROW:
                raise SpanflowError(f"A sheet holds only {_LAST_ROW:,} rows. Write .csv or .parquet.")
            for at, (name, kind) in enumerate(columns.items()):
                if (cell := row.get(name)) is None:
                    continue
                if kind is not str:
                    sheet.write_number(number, at, cell)
                elif cell.startswith("<r>") and cell.endswith("</r>"):  # write_string would take it for markup
                    sheet.write_rich_string(number, at, cell[0], cell[1], cell[2:])
                else:
                    sheet.write_string(number, at, cell)


def _parquet(path: Path, columns: Schema, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    schema, waiting = pa.schema({name: kinds[kind] for name, kind in columns.items()}), iter(rows)
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        while batch := list(islice(waiting, 16384)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


WRITERS: dict[str, Callable[[Path, Schema, Rows], None]] = {
    ".jsonl": _json_lines,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".xlsx": _workbook,
    ".parquet": _parquet,
}


def ending(name: str, also: Iterable[str] = ()) -> str:
    known = [*also, *WRITERS]
    if (suffix := Path(name).suffix.lower()) not in known:
        raise SpanflowError(f"Cannot tell what to write to {name}. Its name must end in one of {', '.join(known)}.")
    return suffix
