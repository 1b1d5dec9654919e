"""JSON, JSON Lines and Parquet are all runs of records. Each record is known by its shape, so any layout can come in
any of the three."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, ShapeError, by_role
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.label_studio import is_task, task_row
from spanflow.qa_model.data.formats.rows import Row, open_text
from spanflow.qa_model.data.formats.squad import article_rows, hub_mrqa_rows, paragraph_rows

Records = Iterable[tuple[str, Any]]  # each with its place
_DECODER = json.JSONDecoder(parse_float=str, strict=False)  # an answer of 3.50 keeps its zero
_ONE_DOCUMENT = re.compile(r"\s*(\[\s*\{|\{[\r\n])")  # a list of objects, or an indented object


def load_json(path: Path, decoder: json.JSONDecoder = _DECODER) -> Any:
    with open_text(path) as file:
        text = file.read()
    if not text or text.isspace():
        raise ValueError("it is empty")
    return decoder.decode(text)


def json_rows(path: Path, columns: Columns) -> Iterator[Row]:
    try:
        document = load_json(path)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or "\n" in error.doc[: error.pos].strip():
            raise
        return _rows(_lines(path), columns)  # JSON Lines is what `datasets` writes to a .json file
    return _rows(_members(document) or [("record 1", document)], columns)


def json_lines_rows(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        misnamed = _ONE_DOCUMENT.match(file.read(100))
    return json_rows(path, columns) if misnamed else _rows(_lines(path), columns)


def parquet_rows(path: Path, columns: Columns) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            batches = pq.ParquetFile(file).iter_batches(batch_size=1024)
            records = (record for batch in batches for record in batch.to_pylist())
            yield from _rows(((f"row {number}", record) for number, record in enumerate(records, 1)), columns)
        except pa.ArrowException as error:
            raise ValueError(f"it is cut off or is not Parquet ({error})") from None


def _members(document: Any) -> Records | None:
    """The records of a list, bare or under "data"."""
    name, members = ("data", document.get("data")) if isinstance(document, dict) else ("", document)
    return ((f"{name}[{at}]", member) for at, member in enumerate(members)) if isinstance(members, list) else None


def _lines(path: Path) -> Records:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not (
                text := line.lstrip("\ufeff").strip().removesuffix(",")
            ):  # joined files keep their byte-order marks
                continue
            try:
                record = _DECODER.decode(text)
            except json.JSONDecodeError as error:
                unfinished = error.pos == len(text) or error.msg.startswith("Unterminated")
                if unfinished and not line.endswith(("\n", "\r")):
                    raise ValueError(f"it is cut off in line {number}") from None
                record = ShapeError("it is not valid JSON")
            yield f"line {number}", record


def _rows(records: Records, columns: Columns) -> Iterator[Row]:
    """A record of no known shape is one bad row, but a file of nothing else is the wrong file."""
    strays: list[Row] = []
    recognised = False
    for place, record in records:
        try:
            rows = _record_rows(place, record, columns)
        except ShapeError as error:
            strays.append(Row(place, problem=str(error)))
        else:
            recognised = True
            yield from strays
            strays.clear()
            yield from rows
    if strays and not recognised:
        raise ShapeError(f"{strays[0].problem}, starting at {strays[0].place}")
    yield from strays


def _record_rows(place: str, record: Any, columns: Columns) -> Iterable[Row]:
    match record:
        case ShapeError():
            raise record
        case {"paragraphs": list()}:
            return article_rows(place, record)
        case {"qas": _}:
            return paragraph_rows(place, record)
        case {"detected_answers": {"char_spans": _}}:
            return hub_mrqa_rows(place, record)
        case {"header": dict()} if len(record) == 1:  # MRQA's first line
            return ()
        case dict() if is_task(record):
            return [task_row(place, record, columns)]
        case dict():
            return [to_row(place, by_role(record, columns))]
    raise ShapeError("it is not an object with a question and a context")
