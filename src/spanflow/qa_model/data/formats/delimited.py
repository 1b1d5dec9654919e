"""CSV and TSV. The separator is the one that reveals a header, because prose in the cells misleads a sniffer."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from spanflow.qa_model.data.formats.columns import Columns
from spanflow.qa_model.data.formats.rows import Row, open_text
from spanflow.qa_model.data.formats.tables import Grid, find_header, grid_rows

_SEPARATORS = ",\t;|"


def delimited_rows(path: Path, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    headers = {}
    for separator in _SEPARATORS:
        headers[separator] = find_header(_grid(path, separator, probing=True), columns)
        if headers[separator].complete:
            break
    separator, header = max(headers.items(), key=lambda pair: (pair[1].fit, -pair[1].number))
    # Offsets count a cell's leading spaces, so those go only if the header shows that they belong to the separator.
    padded = all(name.startswith(" ") for name in header.names[1:])
    return grid_rows(_grid(path, separator, padded), header, columns)


def _grid(path: Path, separator: str, padded: bool = False, probing: bool = False) -> Grid:
    """A stray quote would swallow the rows after it, so a row that fails gives back all but its first line."""
    taken: list[str] = []
    given_back: deque[str] = deque()

    def lines() -> Iterator[str]:
        while line := given_back.popleft() if given_back else file.readline():
            taken.append(line)
            yield line

    with open_text(path) as file:
        for number in count(1):
            taken.clear()
            try:
                yield next(csv.reader(lines(), delimiter=separator, skipinitialspace=padded, strict=True))
            except StopIteration:
                return
            except csv.Error as error:
                if "end of data" in str(error) and not taken[-1].endswith(("\n", "\r")) and not probing:
                    raise ValueError(f"it is cut off, or a quote that opens in row {number} never closes") from None
                given_back.extendleft(reversed(taken[1:]))
                # Tab-separated files are often written with no quoting at all.
                yield taken[0].rstrip("\r\n").split("\t") if separator == "\t" else None
