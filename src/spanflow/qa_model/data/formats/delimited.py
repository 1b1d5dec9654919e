"""Reading the records of CSV and TSV files."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.columns import Conventions
from spanflow.qa_model.data.formats.formulas import unescape_formula
from spanflow.qa_model.data.formats.rows import Records, ShapeError
from spanflow.qa_model.data.formats.tables import Grid, Header, find_header, grid_records
from spanflow.qa_model.data.formats.text_files import lines_of, open_text, require_unpacked_size

_SEPARATORS = ",\t;|"


def delimited_records(path: Path, conventions: Conventions) -> Records:
    require_unpacked_size(path)
    csv.field_size_limit(limits.ROW_CHARACTERS)  # a passage can be longer than the default limit
    separator, header = _detect_separator(path, conventions)
    # Answer offsets count a cell's leading spaces, so those are kept unless the header has them too.
    skip_spaces = all(name.startswith(" ") for column, name in header.cells.items() if column)
    grid = _read_grid(path, separator, width=len(header.cells), skip_spaces=skip_spaces)
    return grid_records(grid, header, conventions)


def _detect_separator(path: Path, conventions: Conventions) -> tuple[str, Header]:
    """The separator that gives the best header, and that header. Prose in the cells would mislead `csv.Sniffer`."""
    headers = {}
    for separator in _SEPARATORS:
        headers[separator] = find_header(_read_grid(path, separator, probing=True), conventions)
        if headers[separator].complete:
            break
    best = max(headers, key=lambda separator: (headers[separator].score, -headers[separator].row_number))
    return best, headers[best]


def _read_grid(
    path: Path, separator: str, *, width: int = limits.COLUMNS, skip_spaces: bool = False, probing: bool = False
) -> Grid:
    """Yield the cells of each row, of which there may be `width`."""
    for row_number, cells in enumerate(_parse_rows(path, separator, skip_spaces, probing), start=1):
        if cells is None:
            yield row_number, ShapeError("its quotation marks do not pair up")
        elif any(map(str.strip, cells[width:])):
            yield row_number, ShapeError("it has more cells than the header (is a separator outside quotes?)")
        elif cells:
            yield row_number, dict(enumerate(map(unescape_formula, cells[:width])))


def _parse_rows(path: Path, separator: str, skip_spaces: bool, probing: bool) -> Iterator[list[str] | None]:
    """Yield the cells of each row, or None for a row that does not parse.

    A stray quote would swallow the rows after it, so when a row fails, all but its first line are parsed again. A file
    that ends inside a quote is an error, except while `probing` with what may be the wrong separator.
    """
    row_lines: list[str] = []  # the lines that the current row has consumed
    retry_lines: deque[str] = deque()

    def lines() -> Iterator[str]:
        while line := retry_lines.popleft() if retry_lines else next(file_lines, ""):
            row_lines.append(line)
            yield line

    with open_text(path) as file:
        file_lines = lines_of(file)
        for row_number in count(1):
            row_lines.clear()
            reader = csv.reader(lines(), delimiter=separator, skipinitialspace=skip_spaces, strict=True)
            try:
                yield next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                is_cut_off = "end of data" in str(error) and not row_lines[-1].endswith(("\n", "\r"))
                if is_cut_off and not probing:
                    raise ValueError(f"it is cut off, or a quote that opens in row {row_number} never closes") from None
                retry_lines.extendleft(reversed(row_lines[1:]))
                if separator == "\t":  # tab-separated files are often written with no quoting at all
                    yield row_lines[0].rstrip("\r\n").split("\t")
                else:
                    yield None
