"""Reading files of questions, in the formats that people have them in.

A file's suffix picks its reader. A bad row comes back as a Row with a `problem`; a bad file raises one SpanflowError.
The readers import pyarrow and fastexcel only when called, so that commands which read JSON start fast.
"""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spanflow.qa_model.data.formats.columns import Columns, columns_of
from spanflow.qa_model.data.formats.delimited import delimited_rows
from spanflow.qa_model.data.formats.records import json_lines_rows, json_rows, load_json, parquet_rows
from spanflow.qa_model.data.formats.rows import Label, Row
from spanflow.qa_model.data.formats.tables import workbook_rows
from spanflow.qa_model.errors import SpanflowError

__all__ = ["SUFFIXES", "Columns", "Files", "Label", "Row", "columns_of", "read_predictions", "read_rows"]

Files = Sequence[tuple[str, Path]]  # (the name to use in messages, the local path)
# To add a format, map its suffix to a function that yields its rows. Text formats may also be gzipped.
_TEXT_READERS: dict[str, Callable[[Path, Columns], Iterator[Row]]] = {
    ".json": json_rows,
    ".jsonl": json_lines_rows,
    ".ndjson": json_lines_rows,
    ".csv": delimited_rows,
    ".tsv": delimited_rows,
}
_READERS = _TEXT_READERS | {".parquet": parquet_rows, ".xlsx": workbook_rows}
SUFFIXES = (*_READERS, *(f"{suffix}.gz" for suffix in _TEXT_READERS))  # what a folder source picks up


def read_rows(path: Path, name: str, columns: Columns | None = None) -> Iterator[Row]:
    """Yield a Row for every question in the file. A file with an unknown suffix is tried as JSON.

    `name` is what error messages call the file. `columns` maps roles to the user's own column names.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    reader = _READERS.get(suffix)
    advice = ""
    if reader is None:
        reader = json_rows
        advice = f" Other formats need their file ending: {', '.join(_READERS)}."

    has_rows = False
    with _wrap_read_errors(name, advice):
        if not path.stat().st_size:
            raise ValueError("it is empty")
        for row in reader(path, columns or {}):
            has_rows = True
            yield row
    if not has_rows:
        raise SpanflowError(f"{name} holds no questions.")


def read_predictions(path: Path) -> dict[str, str]:
    """Read predictions in SQuAD's official form: one JSON object from question id to answer text."""
    with _wrap_read_errors(str(path)):
        predictions = load_json(path, json.JSONDecoder())
        if not isinstance(predictions, dict) or not all(isinstance(text, str) for text in predictions.values()):
            raise ValueError("predictions must be one JSON object from question id to answer text")
        return predictions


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
