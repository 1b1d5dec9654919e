"""The work of `spanflow extract`: a table with a row for each document and a column for each field."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanflow import DEFAULT_NAME, EXTRACT_MIN_SCORE
from spanflow.data.documents import anchored
from spanflow.data.outputs import destination
from spanflow.data.sources import local_copies
from spanflow.qa_model.data.formats.writers import WRITERS, output_format, write_workbook
from spanflow.qa_model.documents.fields import Fields, parse_fields, table_columns
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.inference.answer import validate_min_score
from spanflow.tasks.cache.local import cache_lease
from spanflow.tasks.documents.cells import Cells, fill_cells
from spanflow.tasks.documents.texts import Texts, read_texts
from spanflow.tasks.registry.model_ref import ModelRef

_CHANGED = "it changed while the table was being made (run again)"


def extract(
    model: str | int | Path,
    docs: str | Path | Sequence[str | Path],
    fields: str | Path | Fields,
    out: str | Path,
    min_score: float = EXTRACT_MIN_SCORE,
    name: str = DEFAULT_NAME,
    read_all: bool = False,
) -> dict[str, Any]:
    """Ask each field of each document, write the table to `out`, and return what `spanflow extract --json` prints.

    `fields` maps each column's name to its question, or is a YAML file that does.
    """
    validate_min_score(min_score)
    ending = output_format(str(out))
    sources = anchored(docs)
    fields = fields if isinstance(fields, Mapping) else _read_fields(str(fields))
    columns = table_columns(fields)
    model_ref = ModelRef.resolve(model, name, read_all=read_all)

    # A table is not a document, so it may lie in a folder of them.
    named_tables = [source for source in sources if source.lower().endswith(ending)]
    with cache_lease(), destination(str(out), named_tables) as out_path:
        texts = read_texts(sources)
        texts.warn_of_unreadable_files()
        cells, documents_read = fill_cells(model_ref, texts, fields)
        rows = list(_rows(texts, fields, cells, min_score))
        if ending == ".xlsx":
            write_workbook(out_path, columns, rows, widths=_column_widths(fields))
        else:
            WRITERS[ending](out_path, columns, rows)
    return {
        "model": model_ref.label,
        "out": redact(str(out)),
        "documents": len(rows),
        "read": documents_read,
        "cached": len(texts.digests) - documents_read,
        "filled": {field: sum(row[field] is not None for row in rows) for field in fields},
        "below_min_score": sum(_is_too_weak(cell, min_score) for cell in _cells_in_table(texts, fields, cells)),
        "min_score": min_score,
        "unreadable": {row["file"]: row["error"] for row in rows if row["error"]},
    }


def _read_fields(source: str) -> Fields:
    if Path(source).is_dir():
        raise SpanflowError(f"{source} is a folder. The fields are one YAML file.")
    with local_copies([source]) as files:
        name, path = files[0]
        return parse_fields(path.read_bytes(), name)


def _column_widths(fields: Fields) -> dict[str, int]:
    answers = dict.fromkeys(["file", *fields, "error"], 30)
    return answers | {f"{field}_evidence": 80 for field in fields}


def _rows(texts: Texts, fields: Fields, cells: Cells, min_score: float) -> Iterator[dict[str, Any]]:
    blank_row: dict[str, Any] = dict.fromkeys(table_columns(fields))
    for file in sorted(texts.digests | texts.unreadable):
        row = blank_row | {"file": file, "error": texts.unreadable.get(file)}
        for field, question in fields.items() if file in texts.digests else ():
            cell = cells.get((texts.digests[file], question))
            if cell is None:
                row["error"] = _CHANGED
            elif cell and not _is_too_weak(cell, min_score):
                row[field] = cell["answer"]
                row[f"{field}_score"] = round(cell["score"], 3)
                row[f"{field}_page"] = cell["page"]
                row[f"{field}_evidence"] = cell["evidence"]
        yield row


def _cells_in_table(texts: Texts, fields: Fields, cells: Cells) -> Iterator[dict[str, Any]]:
    return (cells.get((digest, question), {}) for digest in texts.digests.values() for question in fields.values())


def _is_too_weak(cell: dict[str, Any], min_score: float) -> bool:
    return bool(cell) and cell["score"] < min_score
