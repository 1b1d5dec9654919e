"""Reading Excel workbooks, and any other grid of text cells, such as a CSV file.

The header is the first row that names a question and a context column, so titles and notes can lie above it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spanflow.qa_model.data.formats.columns import REQUIRED_ROLES, Columns, by_position, find_roles, missing_roles
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row

Grid = Iterable[Sequence[str] | None]  # None stands for a row whose quotes do not pair up
_HEADER_SEARCH_ROWS = 50  # not counting blank ones
_DATE_AT_MIDNIGHT = re.compile(r"\A(\d{4}-\d\d-\d\d) 00:00:00\Z")  # how a cell that holds only a date is read


class Header(NamedTuple):
    """A row that may be a grid's header."""

    row_number: int  # counted from 1
    names: Sequence[str]
    required_roles: int  # how many of REQUIRED_ROLES it names

    @property
    def complete(self) -> bool:
        return self.required_roles == len(REQUIRED_ROLES)

    @property
    def score(self) -> tuple[int, int]:
        """How much it looks like a header: by the roles it names, then by whether it fills no cell, one, or more."""
        return self.required_roles, min(_count_filled(self.names), 2)


def find_header(grid: Grid, columns: Columns) -> Header:
    """The header, or failing that the row most like one, for an error to quote."""
    best = Header(row_number=0, names=(), required_roles=0)
    filled_rows = ((number, cells) for number, cells in enumerate(grid, start=1) if cells and _count_filled(cells))
    for row_number, cells in islice(filled_rows, _HEADER_SEARCH_ROWS):
        required_roles = len(REQUIRED_ROLES) - len(missing_roles(cells, columns))
        header = Header(row_number, cells, required_roles)
        if header.complete:
            return header
        if header.score > best.score:
            best = header
    return best


def grid_rows(grid: Grid, header: Header, columns: Columns, place_prefix: str = "") -> Iterator[Row]:
    """A Row for each row below the header. Blank rows and repeats of the header are skipped."""
    if not header.names:
        raise ValueError("it is empty")
    positions = find_roles(header.names, columns)
    for row_number, cells in enumerate(grid, start=1):
        if row_number <= header.row_number:
            continue
        place = f"{place_prefix}row {row_number}"
        if cells is None:
            yield Row(place, problem="its quotation marks do not pair up")
        elif _count_filled(cells[len(header.names) :]):
            yield Row(place, problem="it has more cells than the header (is a separator outside quotes?)")
        elif _count_filled(cells) and cells != header.names:
            yield to_row(place, by_position(header.names, cells, positions))


def workbook_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Read the one visible sheet that holds questions."""
    grids = _visible_sheets(path)
    headers = {sheet: find_header(grid, columns) for sheet, grid in grids.items()}
    question_sheets = [repr(sheet) for sheet, header in headers.items() if header.complete]
    if len(question_sheets) > 1:
        raise ValueError(
            f"the sheets {' and '.join(question_sheets)} each hold questions (hide all but one, or split the file)"
        )
    best = max(headers, key=lambda sheet: headers[sheet].score)
    place_prefix = f"sheet {best!r}, " if len(grids) > 1 else ""
    return grid_rows(grids[best], headers[best], columns, place_prefix=place_prefix)


def _visible_sheets(path: Path) -> dict[str, Grid]:
    import fastexcel

    grids: dict[str, Grid] = {}
    try:
        book = fastexcel.read_excel(path.read_bytes())
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible":
                grids[sheet.name] = [_cell_texts(row) for row in sheet.to_polars().iter_rows()]
    except fastexcel.FastExcelError:
        raise ValueError("it is cut off, is protected by a password, or is not an Excel workbook") from None
    return grids


def _cell_texts(cells: Iterable[str | None]) -> list[str]:
    return [_DATE_AT_MIDNIGHT.sub(r"\1", cell or "") for cell in cells]


def _count_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
