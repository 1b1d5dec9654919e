"""Reading files of questions, in the formats that people have them in.

A file's suffix picks the reader of its records. `layouts` finds the questions in those, and `fields` parses each into a
Row. A bad row comes back as a Row with a `problem`; a bad file raises one SpanflowError. The readers import pyarrow
and openpyxl only when called, so that commands which read JSON start fast.
"""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.columns import Columns, Conventions, columns_of
from spanflow.qa_model.data.formats.delimited import delimited_records
from spanflow.qa_model.data.formats.layouts import rows_in
from spanflow.qa_model.data.formats.records import (
    arrow_records,
    json_lines_records,
    json_records,
    load_json,
    parquet_records,
)
from spanflow.qa_model.data.formats.rows import Annotation, Label, Records, Row, ShapeError
from spanflow.qa_model.data.formats.values import as_list, parse_collection, parse_text
from spanflow.qa_model.data.formats.workbook import workbook_records
from spanflow.qa_model.errors import SpanflowError

__all__ = ["SUFFIXES", "Annotation", "Columns", "Files", "Label", "Row", "columns_of", "read_predictions", "read_rows"]

Files = Sequence[tuple[str, Path]]  # (the name to use in messages, the local path)
# To add a format, map its suffix to a function that yields its records. A table's reader also takes the column
# names, to find its header. docs/architecture.md has the other steps.
_RECORD_READERS: dict[str, Callable[[Path], Records]] = {
    ".json": json_records,
    ".jsonl": json_lines_records,
    ".ndjson": json_lines_records,
    ".parquet": parquet_records,
    ".arrow": arrow_records,
}
_TABLE_READERS: dict[str, Callable[[Path, Conventions], Records]] = {
    ".csv": delimited_records,
    ".tsv": delimited_records,
    ".xlsx": workbook_records,
}
_FORMATS = (*_TABLE_READERS, *_RECORD_READERS)
_TEXT_FORMATS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
SUFFIXES = (*_FORMATS, *(f"{suffix}.gz" for suffix in _TEXT_FORMATS))  # what a folder source picks up
_PREDICTIONS_HEADER = Conventions.of({"question": "id", "context": "answer"})  # the two names that it must have


def read_rows(path: Path, name: str, columns: Columns | None = None) -> Iterator[Row]:
    """Yield a Row for every question in the file. A file with an unknown suffix is tried as JSON.

    `name` is what error messages call the file.
    """
    conventions = Conventions.of(columns)
    advice = "" if _suffix(path) in _FORMATS else f" Other formats need their file ending: {', '.join(_FORMATS)}."
    has_rows = False
    with _wrap_read_errors(name, advice):
        for row in rows_in(_records(path, conventions), conventions):
            has_rows = True
            yield row
    if not has_rows:
        raise SpanflowError(f"{name} holds no questions.")


def read_predictions(path: Path) -> dict[str, str | list[str]]:
    """Read the answer for each question id, from SQuAD's official form or from any file that `predict` wrote.

    An answer in several parts is a list of their texts.
    """
    with _wrap_read_errors(str(path)):
        if _suffix(path) != ".json" and _suffix(path) in _FORMATS:
            return _best_answers(path)
        predictions = load_json(path, json.JSONDecoder())
        if not isinstance(predictions, dict) or not all(map(_is_answer, predictions.values())):
            raise ValueError("predictions must be one JSON object from question id to answer text, or to its parts")
        return predictions


def _is_answer(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(text, str) for text in value))


def _predicted_answer(record: dict[str, Any]) -> str | list[str]:
    """What is under "answer", or the texts under "parts" if it is one of several there."""
    if isinstance(record["answer"], list):
        return [parse_text(text, "answer") for text in record["answer"]]
    answer = parse_text(record["answer"], "answer")
    parts = as_list(parse_collection(record.get("parts")))
    texts = [parse_text(part.get("text") if isinstance(part, dict) else part, "part") for part in parts]
    return texts if len(texts) > 1 and answer in texts else answer


def _best_answers(path: Path) -> dict[str, str | list[str]]:
    """The first answer for each id in the output of `predict`, which lists a question's answers best first."""
    answers: dict[str, str | list[str]] = {}
    not_predictions = ValueError("a table of predictions must have the columns 'id' and 'answer'")
    try:
        for _, record in _records(path, _PREDICTIONS_HEADER):
            if not isinstance(record, dict) or not record.keys() >= {"id", "answer"}:
                raise not_predictions
            if not record.get("error"):
                answers.setdefault(parse_text(record["id"], "id"), _predicted_answer(record))
    except ShapeError:
        raise not_predictions from None
    return answers


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _records(path: Path, conventions: Conventions) -> Records:
    if not path.stat().st_size:
        raise ValueError("it is empty")
    suffix = _suffix(path)
    if suffix in _TABLE_READERS:
        return _TABLE_READERS[suffix](path, conventions)
    return _RECORD_READERS.get(suffix, json_records)(path)


@contextmanager
def _wrap_read_errors(name: str, advice: str = "") -> Iterator[None]:
    """Turn whatever stops a reader into one message. `advice` is for a file that may be in another format."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise SpanflowError(f"{name} is cut off or is not JSON: {error}.{advice}") from None
    except UnicodeDecodeError:
        raise SpanflowError(f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').{advice}") from None
    except RecursionError:
        raise SpanflowError(f"{name} is nested too deeply to be a file of questions.") from None
    except (EOFError, zlib.error):
        raise SpanflowError(f"{name} is cut off or damaged: it does not unzip.") from None
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SpanflowError(f"Cannot read {name}: {cause}.") from None
