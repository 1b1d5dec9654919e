"""Files of questions, in the forms that people have them."""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats.rows import Label, Row
from spanflow.qa_model.data.formats.squad import squad_rows
from spanflow.qa_model.errors import SpanflowError

__all__ = ["SUFFIXES", "Label", "Row", "read_predictions", "read_rows"]

SUFFIXES = (".json", ".json.gz")  # what a folder source picks up


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except SpanflowError:
        raise
    except json.JSONDecodeError as error:
        raise SpanflowError(f"{name} is cut off or is not JSON: {error}.") from None
    except RecursionError:
        raise SpanflowError(f"{name} is nested too deeply to be a file of questions.") from None
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise SpanflowError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def _json(path: Path) -> Any:
    content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    if not content.strip():
        raise ValueError("it is empty")
    return json.loads(content)


def read_rows(path: Path, name: str, columns: Mapping[str, str] | None = None) -> Iterator[Row]:
    """Every question in the file, which errors call `name`."""
    with _reading(name):
        yield from squad_rows(_json(path))


def read_predictions(path: Path) -> dict[str, str]:
    """The official form: one JSON object from question id to answer text."""
    with _reading(str(path)):
        predictions = _json(path)
        if not isinstance(predictions, dict) or not all(isinstance(text, str) for text in predictions.values()):
            raise ValueError("predictions must be one JSON object from question id to answer text")
        return predictions
