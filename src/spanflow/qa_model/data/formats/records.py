"""Reading JSON, JSON Lines and Parquet.

Each is a sequence of records. A record's layout (SQuAD, MRQA, Label Studio or flat) is recognised by its shape, so any
layout can come in any of the three.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, ShapeError, by_role
from spanflow.qa_model.data.formats.fields import to_row
from spanflow.qa_model.data.formats.label_studio import is_task, task_row
from spanflow.qa_model.data.formats.rows import Row, open_text
from spanflow.qa_model.data.formats.squad import article_rows, hub_mrqa_rows, paragraph_rows

Records = Iterable[tuple[str, Any]]  # (place in the file, record)
_DECODER = json.JSONDecoder(parse_float=str, strict=False)  # an answer of 3.50 keeps its zero
_STARTS_LIKE_ONE_DOCUMENT = re.compile(r"\s*(\[\s*\{|\{[\r\n])")  # a list of objects, or an indented object


def json_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Read a .json file. It may really be JSON Lines, which is what `datasets` writes under that name."""
    try:
        document = load_json(path)
    except json.JSONDecodeError as error:
        first_value = error.doc[: error.pos].strip()
        is_json_lines = error.msg == "Extra data" and "\n" not in first_value
        if not is_json_lines:
            raise
        return _records_to_rows(_line_records(path), columns)
    return _records_to_rows(_document_records(document), columns)


def json_lines_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Read a .jsonl file. It may really be one JSON document."""
    with open_text(path) as file:
        beginning = file.read(100)
    if _STARTS_LIKE_ONE_DOCUMENT.match(beginning):
        return json_rows(path, columns)
    return _records_to_rows(_line_records(path), columns)


def parquet_rows(path: Path, columns: Columns) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            batches = pq.ParquetFile(file).iter_batches(batch_size=1024)
            values = chain.from_iterable(batch.to_pylist() for batch in batches)
            records = ((f"row {row_number}", value) for row_number, value in enumerate(values, start=1))
            yield from _records_to_rows(records, columns)
        except pa.ArrowException as error:
            raise ValueError(f"it is cut off or is not Parquet ({error})") from None


def load_json(path: Path, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse a JSON file that may be gzipped. The default decoder keeps numbers with a decimal point as text."""
    with open_text(path) as file:
        text = file.read()
    if not text or text.isspace():
        raise ValueError("it is empty")
    return decoder.decode(text)


def _document_records(document: Any) -> Records:
    """The records of a JSON document: the items of a list, bare or under "data", or else the document itself."""
    if isinstance(document, list):
        return ((f"[{index}]", record) for index, record in enumerate(document))
    if isinstance(document, dict) and isinstance(document.get("data"), list):
        return ((f"data[{index}]", record) for index, record in enumerate(document["data"]))
    return [("record 1", document)]


def _line_records(path: Path) -> Records:
    """The records of a JSON Lines file. A line that does not parse gives a ShapeError as its record."""
    with open_text(path) as file:
        for line_number, line in enumerate(file, start=1):
            text = line.lstrip("\ufeff")  # files that were concatenated keep their byte-order marks
            text = text.strip().removesuffix(",")
            if not text:
                continue
            try:
                record = _DECODER.decode(text)
            except json.JSONDecodeError as error:
                unfinished = error.pos == len(text) or error.msg.startswith("Unterminated")
                if unfinished and not line.endswith(("\n", "\r")):
                    raise ValueError(f"it is cut off in line {line_number}") from None
                record = ShapeError("it is not valid JSON")
            yield f"line {line_number}", record


def _records_to_rows(records: Records, columns: Columns) -> Iterator[Row]:
    """Yield the rows of all the records, in order.

    A record of no known shape becomes one row with a problem. If no record has a known shape, this is the wrong file
    and ShapeError is raised, so bad rows are held back until a good record follows them.
    """
    bad_rows: list[Row] = []
    any_recognised = False
    for place, record in records:
        try:
            rows = _record_rows(place, record, columns)
        except ShapeError as error:
            bad_rows.append(Row(place, problem=str(error)))
        else:
            any_recognised = True
            yield from bad_rows
            bad_rows.clear()
            yield from rows
    if bad_rows and not any_recognised:
        raise ShapeError(f"{bad_rows[0].problem}, starting at {bad_rows[0].place}")
    yield from bad_rows


def _record_rows(place: str, record: Any, columns: Columns) -> Iterable[Row]:
    """Recognise the record's layout and read its rows, or raise ShapeError."""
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
