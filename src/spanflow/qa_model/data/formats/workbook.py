"""Reading the records of an Excel workbook.

Only filled cells are kept, so a stray one in the far corner costs nothing. A cell is read as the sheet shows it.
"""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.columns import Conventions
from spanflow.qa_model.data.formats.number_formats import shown_value
from spanflow.qa_model.data.formats.rows import Records
from spanflow.qa_model.data.formats.tables import find_header, grid_records

Sheet = dict[int, dict[int, str]]  # the filled cells, by row number from 1 and then by column from 0
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_BLOCK_OVERLAP = 64  # bytes, so that a range is found even if it lies across two blocks
_TOO_MANY_CELLS = f"it has more than the limit of {limits.WORKBOOK_CELLS:,} filled cells (save it as CSV)"
_TOO_WIDE = f"its rows reach over more than the limit of {limits.SHEET_EXTENT:,} cells (delete the unused columns)"


def workbook_records(path: Path, conventions: Conventions) -> Records:
    """Read the one visible sheet that holds questions."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of each feature that it could not save again
        try:
            sheets = _visible_sheets(file, path.stat().st_size)
        except limits.LimitError:
            raise
        except Exception:  # a damaged workbook can raise almost anything
            raise ValueError("it is cut off, is protected by a password, or is not an Excel workbook") from None
    if not sheets:
        raise ValueError("it has no visible sheet that can be read (save it as an ordinary Excel workbook)")

    headers = {name: find_header(sheet.items(), conventions) for name, sheet in sheets.items()}
    question_sheets = [repr(name) for name, header in headers.items() if header.complete]
    if len(question_sheets) > 1:
        raise ValueError(
            f"the sheets {' and '.join(question_sheets)} each hold questions (hide all but one, or split the file)"
        )
    best = max(headers, key=lambda name: headers[name].score)
    place_prefix = f"sheet {best!r}, " if len(sheets) > 1 else ""
    return grid_records(sheets[best].items(), headers[best], conventions, place_prefix)


def _visible_sheets(file: BinaryIO, size: int) -> dict[str, Sheet]:
    merged_ranges = _survey(ZipFile(file), size)
    sheets = {}
    for worksheet in _open_workbook(file).worksheets:
        if worksheet.sheet_state == "visible":
            sheets[worksheet.title] = _filled_cells(worksheet)
            _fill_merged_cells(sheets[worksheet.title], merged_ranges[worksheet._worksheet_path])
    return sheets


def _open_workbook(file: BinaryIO) -> Any:
    """Open it for streaming. A part that the manifest leaves out, as simple writers do, is taken at its usual path."""
    from openpyxl.packaging.manifest import Override
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import ARC_SHARED_STRINGS, ARC_WORKBOOK, SHARED_STRINGS, XLSX

    class Reader(ExcelReader):
        def read_manifest(self) -> None:
            super().read_manifest()
            for path, content_type in ((ARC_WORKBOOK, XLSX), (ARC_SHARED_STRINGS, SHARED_STRINGS)):
                if path in self.valid_files:
                    self.package.Override.append(Override(f"/{path}", content_type))

    reader = Reader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def _survey(archive: ZipFile, size: int) -> dict[str, set[bytes]]:
    """Refuse a workbook that is too large, and return the merged ranges in each of its XML parts.

    This searches the bytes, which is far faster than parsing them. openpyxl gives no merged ranges when it streams.
    """
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    limits.require_size(sum(part.file_size for part in parts), size, limits.WHOLE_FILE_BYTES)
    merged_ranges: dict[str, set[bytes]] = {part.filename: set() for part in parts}
    cells = 0
    for part in parts:
        with archive.open(part) as file:
            tail = b""
            while block := file.read(limits.MEGABYTE):
                ranges = _MERGED_RANGE.findall(tail + block)
                merged_ranges[part.filename].update(ranges)
                tail = block[-_BLOCK_OVERLAP:]
                cells += block.count(b"</c>") + block.count(b":c>") + len(ranges)
                if cells > limits.WORKBOOK_CELLS:
                    raise limits.LimitError(_TOO_MANY_CELLS)
    return merged_ranges


def _filled_cells(worksheet: Any) -> Sheet:
    worksheet.reset_dimensions()  # or else every row is padded to the width of the widest
    sheet: Sheet = {}
    extent = 0
    for row_number, row in enumerate(worksheet.iter_rows(), start=1):
        extent += len(row) or 1
        if extent > limits.SHEET_EXTENT:
            raise limits.LimitError(_TOO_WIDE)
        for column, cell in enumerate(row):
            if cell.value is not None and (text := _cell_text(cell)):
                sheet.setdefault(row_number, {})[column] = text
    return sheet


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.data_type == "e":  # an error, such as #REF!
        return ""
    if isinstance(cell.value, str):
        return unescape(cell.value)  # such as _x000D_ for a carriage return
    return shown_value(cell.value, cell.number_format)


def _fill_merged_cells(sheet: Sheet, ranges: Iterable[bytes]) -> None:
    """Give a merged cell's text to each of its rows that holds anything else. It stays in its first column."""
    from openpyxl.utils import range_boundaries

    row_numbers = list(sheet)
    filled = 0
    for cell_range in sorted(ranges):
        left, top, _, bottom = range_boundaries(cell_range.decode())
        text = sheet.get(top, {}).get(left - 1)
        if text is None:
            continue
        below = row_numbers[bisect_right(row_numbers, top) : bisect_right(row_numbers, bottom)]
        filled += len(below)
        if filled > limits.WORKBOOK_CELLS:
            raise limits.LimitError(_TOO_MANY_CELLS)
        for row_number in below:
            sheet[row_number][left - 1] = text
