"""Reading the records of an Excel workbook, which is a zip of XML files.

Only filled cells are kept, so a stray one in the far corner costs nothing. A cell is read as the sheet shows it.
"""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.columns import Conventions
from spanflow.qa_model.data.formats.number_formats import BUILT_IN_FORMATS, shown_number
from spanflow.qa_model.data.formats.rows import Records
from spanflow.qa_model.data.formats.tables import find_header, grid_records

Sheet = dict[int, dict[int, str]]  # the filled cells, by row number from 1 and then by column from 0
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d+)")
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")  # such as _x000D_ for a carriage return
_TOO_MANY_CELLS = f"it has more than the limit of {limits.WORKBOOK_CELLS:,} filled cells (save it as CSV)"


def workbook_records(path: Path, conventions: Conventions) -> Records:
    """Read the one visible sheet that holds questions."""
    try:
        with ZipFile(path) as archive:
            _require_limits(archive, path.stat().st_size)
            sheets = _Workbook(archive).visible_sheets()
    except (BadZipFile, ParseError, LookupError, RuntimeError):
        raise ValueError("it is cut off, is protected by a password, or is not an Excel workbook") from None
    if not sheets:
        raise ValueError("it has no visible sheet")

    headers = {name: find_header(sheet.items(), conventions) for name, sheet in sheets.items()}
    question_sheets = [repr(name) for name, header in headers.items() if header.complete]
    if len(question_sheets) > 1:
        raise ValueError(
            f"the sheets {' and '.join(question_sheets)} each hold questions (hide all but one, or split the file)"
        )
    best = max(headers, key=lambda name: headers[name].score)
    place_prefix = f"sheet {best!r}, " if len(sheets) > 1 else ""
    return grid_records(sheets[best].items(), headers[best], conventions, place_prefix)


def _require_limits(archive: ZipFile, packed: int) -> None:
    """Refuse a workbook that is too large. Its cells are counted by their closing tags, far faster than by parsing."""
    parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    limits.require_size(sum(part.file_size for part in parts), packed, limits.WHOLE_FILE_BYTES)
    cells = 0
    for part in parts:
        with archive.open(part) as file:
            for block in iter(partial(file.read, limits.MEGABYTE), b""):
                cells += block.count(b"</c>") + block.count(b":c>")
                if cells > limits.WORKBOOK_CELLS:
                    raise ValueError(_TOO_MANY_CELLS)


class _Workbook:
    """An open workbook, with the strings and the number formats that its sheets share."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.main_part = self._links("")["officeDocument"]
        self.parts = self._links(self.main_part)
        self.strings = [_text_of(item) for item in self._elements(self.parts.get("sharedStrings"), "si")]
        self.formats = self._number_formats()
        settings = self._elements(self.main_part, "workbookPr")
        self.counts_from_1904 = any(element.get("date1904") in ("1", "true") for element in settings)

    def visible_sheets(self) -> dict[str, Sheet]:
        sheets = {}
        for element in self._elements(self.main_part, "sheet"):
            attributes = {_local(name): value for name, value in element.items()}
            if attributes.get("state", "visible") == "visible":
                sheets[attributes["name"]] = self._sheet(self.parts[attributes["id"]])
        return sheets

    def _sheet(self, part: str) -> Sheet:
        sheet: Sheet = {}
        merged_ranges = []
        row_number = 0
        for element in self._elements(part, "row", "mergeCell"):
            if _local(element.tag) == "mergeCell":
                merged_ranges.append(element.attrib["ref"])
                continue
            row_number = int(element.get("r", row_number + 1))
            column = -1
            for cell in element:
                column = _position(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
                if text := self._cell_text(cell):
                    sheet.setdefault(row_number, {})[column] = text
        _fill_merged_cells(sheet, merged_ranges)
        return sheet

    def _cell_text(self, cell: Element) -> str:
        kind = cell.get("t", "n")
        children = {_local(child.tag): child for child in cell}
        if "is" in children:
            return _text_of(children["is"])
        value = children["v"].text if "v" in children else None
        if not value or kind == "e":  # an error, such as #N/A
            return ""
        if kind == "s":
            return self.strings[int(value)]
        if kind == "b":
            return "TRUE" if value == "1" else "FALSE"
        if kind == "n":
            code = self.formats.get(int(cell.get("s", 0)), "General")
            return shown_number(value, code, self.counts_from_1904)
        return _unescaped(value)

    def _number_formats(self) -> dict[int, str]:
        """The format code of each cell style, by its index."""
        codes = dict(BUILT_IN_FORMATS)
        format_ids = []
        for group in self._elements(self.parts.get("styles"), "numFmts", "cellXfs"):
            if _local(group.tag) == "numFmts":
                codes |= {int(item.attrib["numFmtId"]): item.attrib["formatCode"] for item in group}
            else:
                format_ids = [int(style.get("numFmtId", 0)) for style in group]
        return {index: codes[format_id] for index, format_id in enumerate(format_ids) if format_id in codes}

    def _links(self, part: str) -> dict[str, str]:
        """The parts that this one refers to, both by the link's id and by its type."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship"):
            target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            links[link.attrib["Id"]] = links[posixpath.basename(link.attrib["Type"])] = target
        return links

    def _elements(self, part: str | None, *names: str) -> Iterator[Element]:
        """Yield each element of the part that has one of these names, and then let go of what it holds."""
        if part is None:
            return
        with self.archive.open(part) as file:
            for _, element in iterparse(file):
                if _local(element.tag) in names:
                    yield element
                    element.clear()


def _fill_merged_cells(sheet: Sheet, ranges: list[str]) -> None:
    """Give a merged cell's text to each of its rows that holds anything else. It stays in its first column."""
    row_numbers = sorted(sheet)
    filled = 0
    for cell_range in ranges:
        first, _, last = cell_range.partition(":")
        top, column = _position(first)
        bottom, _ = _position(last or first)
        text = sheet.get(top, {}).get(column)
        if text is None:
            continue
        below = row_numbers[bisect_right(row_numbers, top) : bisect_right(row_numbers, bottom)]
        filled += len(below)
        if filled > limits.WORKBOOK_CELLS:
            raise ValueError(_TOO_MANY_CELLS)
        for row_number in below:
            sheet[row_number][column] = text


def _position(reference: str) -> tuple[int, int]:
    """The row number and the column's index of a reference such as "B7"."""
    match = _REFERENCE.fullmatch(reference)
    if not match:
        raise LookupError(reference)
    column = 0
    for letter in match[1]:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(match[2]), column - 1


def _text_of(string: Element) -> str:
    """A string's own text, or that of its runs of formatting. Its phonetic guides are left out."""
    runs = [string, *(child for child in string if _local(child.tag) == "r")]
    return _unescaped("".join(child.text or "" for run in runs for child in run if _local(child.tag) == "t"))


def _unescaped(text: str) -> str:
    return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)


def _local(name: str) -> str:
    """An XML name without its namespace, which differs between the two standards for workbooks."""
    return name.rpartition("}")[2]
