"""Grids of text cells. The header is the first row that names a question and a context, so titles can lie above it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spanflow.qa_model.data.formats.columns import Columns, find_roles, missing_roles
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.rows import Row

Grid = Iterable[Sequence[str] | None]  # None stands for a row whose quotes do not pair up
_HEADER_WITHIN = 50  # rows with something in them
_MIDNIGHT = re.compile(r"\A(\d{4}-\d\d-\d\d) 00:00:00\Z")


class Header(NamedTuple):
    number: int
    names: Sequence[str]
    fit: tuple[int, int]  # how many of question and context it names; whether it fills no cell, one, or more

    @property
    def complete(self) -> bool:
        return self.fit[0] == 2


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(grid: Grid, columns: Columns) -> Header:
    """The header, or failing that the row most like one, for an error to quote."""
    best = Header(0, (), (0, 0))
    rows = ((number, cells) for number, cells in enumerate(grid, 1) if cells and _filled(cells))
    for number, cells in islice(rows, _HEADER_WITHIN):
        named = 2 - len(missing_roles(cells, columns))
        header = Header(number, cells, (named, min(_filled(cells), 2)))
        if header.complete:
            return header
        best = max(best, header, key=lambda one: one.fit)
    return best


def grid_rows(grid: Grid, header: Header, columns: Columns, sheet: str = "") -> Iterator[Row]:
    if not header.names:
        raise ValueError("it is empty")
    roles = find_roles(header.names, columns)
    for number, cells in islice(enumerate(grid, 1), header.number, None):
        place = f"{sheet}row {number}"
        if cells is None:
            yield Row(place, problem="its quotation marks do not pair up")
        elif _filled(cells[len(header.names) :]):
            yield Row(place, problem="it has more cells than the header (is a separator outside quotes?)")
        elif _filled(cells) and cells != header.names:
            yield to_row(place, {role: cells[at] for role, at in roles.items() if at < len(cells)})


def workbook_rows(path: Path, columns: Columns) -> Iterator[Row]:
    grids = _visible_sheets(path)
    headers = {name: find_header(grid, columns) for name, grid in grids.items()}
    if len(fitting := [repr(name) for name, header in headers.items() if header.complete]) > 1:
        raise ValueError(
            f"the sheets {' and '.join(fitting)} each hold questions (hide all but one, or split the file)"
        )
    name = max(headers, key=lambda name: headers[name].fit)
    return grid_rows(grids[name], headers[name], columns, f"sheet {name!r}, " if len(grids) > 1 else "")


def _visible_sheets(path: Path) -> dict[str, Grid]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
        return {
            sheet.name: [[_MIDNIGHT.sub(r"\1", cell or "") for cell in row] for row in sheet.to_polars().iter_rows()]
            for sheet in sheets
            if sheet.visible == "visible"
        }
    except fastexcel.FastExcelError:
        raise ValueError("it is cut off, is protected by a password, or is not an Excel workbook") from None
