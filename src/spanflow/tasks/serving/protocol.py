"""Reading the body of a request to /invocations, in any of the forms that MLflow's scoring server takes.

MLflow's own parsers build a data frame, in which one bad value fails every row, and which has no limit on its size.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from email.message import Message
from typing import Any, NamedTuple

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import validate_inputs, validate_min_score
from spanflow.tasks.serving import limits
from spanflow.tasks.serving.limits import Refusal, require_at_most
from spanflow.tasks.serving.records import Query

JSON = "application/json"
_CSV = "text/csv"
_PARQUET = "application/vnd.apache.parquet"
_JSON_FORMS = ("dataframe_records", "dataframe_split", "inputs", "instances")
_COLUMNS = ("question", "context", "contexts")

csv.field_size_limit(max(csv.field_size_limit(), limits.BODY_BYTES))


class Invocation(NamedTuple):
    """What a request asks."""

    queries: list[Query]
    top_k: int
    min_score: float


def parse_invocation(body: bytes, content_type: str, min_score: float) -> Invocation:
    """`min_score` applies if the request gives none."""
    params = None
    media_type = require_media_type(content_type, JSON, _CSV, _PARQUET)
    if media_type == JSON:
        request = parse_json(body)
        records = _json_records(request)
        params = request.get("params")
    elif media_type == _CSV:
        records = _csv_records(body)
    else:
        records = _parquet_records(body)
    top_k, min_score = _top_k_and_min_score(params, min_score)
    return Invocation(_within_limits(records, top_k), top_k, min_score)


def require_media_type(content_type: str, *accepted: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    if header.get_content_type() not in accepted or header.get_content_charset("utf-8") != "utf-8":
        raise Refusal(415, f"The Content-Type must be {' or '.join(accepted)}, in UTF-8.")
    return header.get_content_type()


def parse_json(body: bytes) -> dict[str, Any]:
    try:
        request = json.loads(body, parse_constant=lambda _: None)  # pandas writes NaN for a missing value
    except RecursionError:
        raise SpanflowError("The body is nested too deeply.") from None
    except ValueError as error:
        raise SpanflowError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict):
        raise SpanflowError("The body must be a JSON object.")
    return request


def _json_records(request: dict[str, Any]) -> Iterable[Any]:
    forms = [form for form in _JSON_FORMS if form in request]
    if len(forms) != 1:
        raise SpanflowError(f"The body must have exactly one of {', '.join(_JSON_FORMS)}.")
    match forms[0], request[forms[0]]:
        case "dataframe_split", {"columns": list(names), "data": list(rows)}:
            return _named_rows(names, rows)
        case "dataframe_split", _:
            raise SpanflowError("dataframe_split must have a list of columns and a list of data.")
        case _, list(records):
            return records
        case "inputs" | "instances", {"question": list()} as columns:
            return _column_records(columns)
        case "inputs" | "instances", dict(record):
            return [record]
    raise SpanflowError(f"{forms[0]} must be a list of records.")


def _named_rows(names: list[Any], rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    if "question" not in names:
        raise SpanflowError("No column is named question. CSV must start with its header, and be split by commas.")
    places = {name: names.index(name) for name in _COLUMNS if name in names}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, list) or len(row) > len(names):
            raise SpanflowError(f"Row {number} does not have one value for each of the {len(names):,} columns.")
        yield {name: row[place] for name, place in places.items() if place < len(row)}


def _column_records(columns: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The records of a table that is written by column. A single value beside the lists belongs to every record."""
    count = len(columns["question"])
    used = {name: columns[name] for name in _COLUMNS if name in columns}
    if any(isinstance(column, list) and len(column) != count for column in used.values()):
        raise SpanflowError("Each column must have one value for each question.")
    for row in range(count):
        yield {name: column[row] if isinstance(column, list) else column for name, column in used.items()}


def _csv_records(body: bytes) -> Iterator[dict[str, Any]]:
    try:
        lines = csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True)
        rows = (cells for cells in lines if ",".join(cells).strip())
        for record in _named_rows([name.strip().lower() for name in next(rows, [])], rows):
            yield {name: cell for name, cell in record.items() if cell}
    except (UnicodeDecodeError, csv.Error) as error:
        raise SpanflowError(f"The body is not CSV in UTF-8: {error}.") from None


def _parquet_records(body: bytes) -> Iterator[dict[str, Any]]:
    """A row at a time, since a passage that every row repeats is stored only once."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(body))
        sizes = [file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups)]
        require_at_most(limits.BODY_BYTES, sum(sizes), "bytes once it is unpacked")
        require_at_most(limits.RECORDS, file.metadata.num_rows, "records")
        names = [name for name in _COLUMNS if name in file.schema_arrow.names]
        for batch in file.iter_batches(batch_size=1, columns=names, use_threads=False):
            yield from batch.to_pylist()
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise SpanflowError(f"The body is not Parquet: {error}") from None


def _within_limits(records: Iterable[Any], top_k: int) -> list[Query]:
    queries = []
    passages = 0
    characters = 0
    for record in records:
        query = Query.of(record)
        queries.append(query)
        passages += len(query.passages) if query.passages else top_k  # at least so many are taken from documents
        characters += len(query.question) + sum(map(len, query.passages or ()))
        require_at_most(limits.RECORDS, len(queries), "records")
        require_at_most(limits.PASSAGES, passages, "passages")
        require_at_most(limits.BODY_BYTES, characters, "characters")
    return queries


def _top_k_and_min_score(params: Any, default_min_score: float) -> tuple[int, float]:
    """Other params are ignored, as MLflow ignores them."""
    if not isinstance(params, dict | None):
        raise SpanflowError("params must be an object.")
    top_k = (params or {}).get("top_k", 1)
    min_score = (params or {}).get("min_score", default_min_score)
    if type(top_k) is not int or type(min_score) not in (int, float):
        raise SpanflowError("In params, top_k must be a whole number, and min_score a number.")
    validate_inputs([], [], top_k)
    validate_min_score(min_score)
    return top_k, min_score
