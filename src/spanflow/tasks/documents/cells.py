"""The extract stage: one model's answer to each question about each document, kept as soon as it is found."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.fields import Fields
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import chunks
from spanflow.qa_model.progress import log_progress
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.documents.folders import database, work_in_folder
from spanflow.tasks.documents.texts import Texts
from spanflow.tasks.registry.model_ref import ModelRef

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader

Cells = dict[tuple[str, str], dict[str, Any]]  # by the document's digest and the question; empty for no answer
_TABLE = "CREATE TABLE IF NOT EXISTS cells (digest TEXT, question TEXT, cell TEXT, PRIMARY KEY (digest, question))"
_CELLS_PER_COMMIT = 64


class _Job(NamedTuple):
    """One cell that is yet to be filled."""

    digest: str
    question: str
    document: Document


def fill_cells(model: ModelRef, texts: Texts, fields: Fields) -> tuple[Cells, int]:
    """Return every cell, and how many documents had to be read. The model is loaded only if some had to be."""
    key = CacheKey.for_code(
        "extract",
        module="spanflow.qa_model.documents.extraction",
        libraries=READER_LIBRARIES,
        inputs={"model": model.digest, "texts": texts.folder.name},
        settings={"read_all": model.read_all},
    )

    def fill(folder: Path) -> tuple[Cells, int]:
        file_by_digest = {digest: file for file, digest in texts.digests.items()}
        with database(folder) as db:
            cells = _stored_cells(db, digests=set(file_by_digest))
            wanted = [(digest, question) for digest in file_by_digest for question in dict.fromkeys(fields.values())]
            missing = [pair for pair in wanted if pair not in cells]
            if missing:
                reader = _reader_for(model, fields)
                cells |= _answer(db, reader, _jobs(missing, texts, file_by_digest), total=len(missing))
        read = {digest for digest, _ in missing}
        return cells, sum(digest in read for digest in texts.digests.values())

    return work_in_folder(key, fill)


def _stored_cells(db: sqlite3.Connection, digests: set[str]) -> Cells:
    """The cells of these documents. Those of any other are deleted."""
    db.execute(_TABLE)
    gone = [row for row in db.execute("SELECT DISTINCT digest FROM cells") if row[0] not in digests]
    db.executemany("DELETE FROM cells WHERE digest = ?", gone)
    db.commit()
    return {(digest, question): json.loads(cell) for digest, question, cell in db.execute("SELECT * FROM cells")}


def _reader_for(model: ModelRef, fields: Fields) -> Reader:
    reader = model.reader(abstain=True)  # most documents lack some field
    for field, refusal in zip(fields, reader.refusals(list(fields.values()))):
        if refusal:
            raise SpanflowError(f"The field {field!r} cannot be answered: {refusal}.")
    return reader


def _jobs(missing: list[tuple[str, str]], texts: Texts, file_by_digest: dict[str, str]) -> Iterator[_Job]:
    for digest, pairs in groupby(missing, key=lambda pair: pair[0]):
        if document := texts.get(file_by_digest[digest]):
            yield from (_Job(digest, question, document) for _, question in pairs)


def _answer(db: sqlite3.Connection, reader: Reader, jobs: Iterator[_Job], total: int) -> Cells:
    from spanflow.qa_model.documents.extraction import extract_cells

    cells = {}
    batches = chunks(jobs, context=lambda job: job.document.text, most=_CELLS_PER_COMMIT)
    for batch in log_progress("extract", batches, total):
        found = extract_cells(reader, [job.question for job in batch], [job.document for job in batch])
        for job, cell in zip(batch, found):
            cells[job.digest, job.question] = cell
            db.execute("REPLACE INTO cells VALUES (?, ?, ?)", [job.digest, job.question, json.dumps(cell)])
        db.commit()
    return cells
