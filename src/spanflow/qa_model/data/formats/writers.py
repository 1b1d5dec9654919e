"""Streaming rows to a file, in the format that its suffix names."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.formulas import escape_formula
from spanflow.qa_model.data.formats.rows import NumberId
from spanflow.qa_model.errors import SpanflowError

Rows = Iterable[Mapping[str, Any]]
Schema = Mapping[str, type]  # each column's type: str, int or float
_MAX_SHEET_ROWS = 1_048_575  # Excel's limit, less the header
_PARQUET_BATCH_ROWS = 16384


def output_format(name: str, also: Iterable[str] = ()) -> str:
    """The file name's suffix, which must be a key of `WRITERS` or one of `also`."""
    known = [*also, *WRITERS]
    suffix = Path(name).suffix.lower()
    if suffix not in known:
        raise SpanflowError(f"Cannot tell what to write to {name}. Its name must end in one of {', '.join(known)}.")
    return suffix


def _write_json_lines(path: Path, columns: Schema, rows: Rows) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            record = {name: int(value) if isinstance(value, NumberId) else value for name, value in row.items()}
            print(json.dumps(record), file=file)


def _write_delimited(path: Path, columns: Schema, rows: Rows, *, separator: str) -> None:
    """Write CSV or TSV that is safe to open in a spreadsheet.

    All text is quoted. Otherwise a spreadsheet that splits at semicolons would start a new cell in the middle of it.
    """
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        header = [name if name.isidentifier() else _quoted(escape_formula(name)) for name in columns]
        file.write(separator.join(header) + "\r\n")
        for row in rows:
            cells = map(row.get, columns)
            writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def write_workbook(path: Path, columns: Schema, rows: Rows, widths: Mapping[str, int] | None = None) -> None:
    """With `widths`, in characters, the sheet is for reading: those columns wrap, and the header stays in view."""
    from xlsxwriter import Workbook

    with path.open("wb") as file, Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        if widths:
            _lay_out(book, sheet, columns, widths)
        for column_index, name in enumerate(columns):
            _write_text(sheet, 0, column_index, name)
        for row_index, row in enumerate(rows, start=1):
            if row_index > _MAX_SHEET_ROWS:
                raise SpanflowError(f"A sheet holds only {_MAX_SHEET_ROWS:,} rows. Write .csv or .parquet.")
            for column_index, (name, column_type) in enumerate(columns.items()):
                cell = row.get(name)
                if cell is None:
                    continue
                if column_type is str:
                    _write_text(sheet, row_index, column_index, cell)
                else:
                    sheet.write_number(row_index, column_index, cell)


def _lay_out(book: Any, sheet: Any, columns: Schema, widths: Mapping[str, int]) -> None:
    sheet.freeze_panes(1, 0)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for index, (name, column_type) in enumerate(columns.items()):
        # In a column of text, a typed answer such as 007 or 1/2 is not turned into a number or a date.
        number_format = "@" if column_type is str else "General"
        style = book.add_format({"text_wrap": name in widths, "valign": "top", "num_format": number_format})
        sheet.set_column(index, index, widths.get(name), style)


def _write_text(sheet: Any, row_index: int, column_index: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # write_string would take this for rich-text markup. Written in pieces, it is escaped.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)


def _write_parquet(path: Path, columns: Schema, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrow_types = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema({name: arrow_types[column_type] for name, column_type in columns.items()})
    remaining = iter(rows)
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        while batch := list(islice(remaining, _PARQUET_BATCH_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


WRITERS: dict[str, Callable[[Path, Schema, Rows], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".xlsx": write_workbook,
    ".parquet": _write_parquet,
}
