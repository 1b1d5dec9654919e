"""Reading the records of a grid of text cells, such as a sheet or a CSV file.

The header is the first row that names a question and a context column, so titles and notes can lie above it.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from spanflow.qa_model.data.formats.columns import REQUIRED_ROLES, Conventions, candidates, find_roles
from spanflow.qa_model.data.formats.rows import Records, ShapeError

Cells = Mapping[int, str]  # by the index of their column; those that are empty may be left out
Grid = Iterable[tuple[int, Cells | ShapeError]]  # (row number from 1, its cells or why it does not parse)
_HEADER_SEARCH_ROWS = 50  # not counting blank ones
_LONGEST_NAME = 200


class Header(NamedTuple):
    """A row that may be a grid's header."""

    row_number: int
    cells: Cells
    required_roles: int  # how many of REQUIRED_ROLES it names
    complete: bool = False  # whether it names all that this file needs

    @property
    def score(self) -> tuple[int, int]:
        """How much it looks like a header: by the roles it names, then by whether it fills no cell, one, or more."""
        return self.required_roles, min(len(_names(self.cells)), 2)


def find_header(grid: Grid, conventions: Conventions) -> Header:
    """The header, or failing that the row most like one, for an error to quote."""
    best = Header(row_number=0, cells={}, required_roles=0)
    rows = ((number, {} if isinstance(cells, ShapeError) else cells) for number, cells in grid if _is_filled(cells))
    for row_number, cells in islice(rows, _HEADER_SEARCH_ROWS):
        found = candidates(tuple(_names(cells).values()), conventions)
        complete = all(role in found for role in conventions.required_roles)
        header = Header(row_number, cells, sum(role in found for role in REQUIRED_ROLES), complete)
        if header.complete:
            return header
        if header.score > best.score:
            best = header
    return best


def grid_records(grid: Grid, header: Header, conventions: Conventions, place_prefix: str = "") -> Records:
    """A record for each row below the header. Unnamed columns, blank rows and repeats of the header are skipped."""
    names = _names(header.cells)
    if not names:
        raise ValueError("it is empty")
    find_roles(tuple(names.values()), conventions)  # a record could not show that two columns have one name
    columns: dict[str, int] = {}
    for column, name in names.items():
        columns[f"{name} ({column + 1})" if name in columns else name] = column

    for row_number, cells in grid:
        if row_number <= header.row_number or cells == header.cells:
            continue
        place = f"{place_prefix}row {row_number}"
        if isinstance(cells, ShapeError):
            yield place, cells
            continue
        record = {name: cells.get(column, "") for name, column in columns.items()}
        if any(map(str.strip, record.values())):
            yield place, record


def _names(cells: Cells) -> dict[int, str]:
    return {column: name for column, cell in cells.items() if (name := cell[:_LONGEST_NAME].strip())}


def _is_filled(cells: Cells | ShapeError) -> bool:
    return isinstance(cells, ShapeError) or any(map(str.strip, cells.values()))
