"""Reading the records of JSON, JSON Lines, Parquet and Arrow files."""

import json
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.rows import Records, ShapeError
from spanflow.qa_model.data.formats.text_files import lines_of, open_text, read_text, require_unpacked_size

_DECODER = json.JSONDecoder(parse_float=str, strict=False)  # an answer of 3.50 keeps its zero
_STARTS_LIKE_ONE_DOCUMENT = re.compile(r"\s*(\[\s*\{|\{[\r\n])")  # a list of objects, or an indented object
_ARROW_FILE_MAGIC = b"ARROW1"  # a stream, which is what `datasets` saves, has none
_BATCH_ROWS = 1024
_BATCH_BYTES = 200 * limits.MEGABYTE


def json_records(path: Path) -> Records:
    """A .json file, as one record with no place. It may really be JSON Lines, as `datasets` writes under that name."""
    try:
        return [("", load_json(path))]
    except json.JSONDecodeError as error:
        is_json_lines = error.msg == "Extra data" and "\n" not in error.doc[: error.pos].strip()
        if not is_json_lines:
            raise
    return _line_records(path)


def json_lines_records(path: Path) -> Records:
    """The records of a .jsonl file. It may really be one JSON document."""
    with open_text(path) as file:
        beginning = file.read(100)
    if _STARTS_LIKE_ONE_DOCUMENT.match(beginning):
        return json_records(path)
    return _line_records(path)


def parquet_records(path: Path) -> Records:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            parquet = pq.ParquetFile(file)
            sizes = [parquet.metadata.row_group(index).total_byte_size for index in range(parquet.num_row_groups)]
            limits.require_size(sum(sizes), path.stat().st_size)
            # A passage is stored once however many rows repeat it, so any row can be as large as its whole group.
            batch_rows = min(max(_BATCH_BYTES // max([1, *sizes]), 2), _BATCH_ROWS)
            yield from _batch_records(parquet.iter_batches(batch_size=batch_rows, use_threads=False))
        except pa.ArrowException as error:
            raise ValueError(f"it is cut off or is not Parquet ({error})") from None


def arrow_records(path: Path) -> Records:
    import pyarrow as pa

    size = path.stat().st_size
    limits.require_size(size, size)
    with path.open("rb") as file:
        is_stream = file.read(len(_ARROW_FILE_MAGIC)) != _ARROW_FILE_MAGIC
        file.seek(0)
        try:
            if is_stream:
                batches = pa.ipc.open_stream(file)
            else:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            yield from _batch_records(batches)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"it is cut off or is not Arrow ({error})") from None


def load_json(path: Path, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse a JSON file that may be gzipped. The default decoder keeps numbers with a decimal point as text."""
    text = read_text(path)
    if not text or text.isspace():
        raise ValueError("it is empty")
    return decoder.decode(text)


def _batch_records(batches: Iterable[Any]) -> Records:
    row_numbers = count(1)
    for batch in batches:
        batch.validate(full=True)  # Arrow trusts the offsets in a file, and a damaged one would crash the process
        for record in batch.to_pylist(maps_as_pydicts="lossy"):
            yield f"row {next(row_numbers)}", record


def _line_records(path: Path) -> Records:
    require_unpacked_size(path)
    with open_text(path) as file:
        for line_number, line in enumerate(lines_of(file), start=1):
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
            except RecursionError:
                record = ShapeError("it is nested too deeply")
            except ValueError:
                record = ShapeError("it holds a number of thousands of digits")
            yield f"line {line_number}", record
