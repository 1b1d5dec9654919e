"""Batch prediction: answer files of questions into one output file, a chunk at a time and in their own order."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spanflow.qa_model.data.check import Issue, printable, row_error
from spanflow.qa_model.data.formats import Columns, Files, read_rows
from spanflow.qa_model.data.formats.writers import WRITERS
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import ANSWER_FIELDS, as_record, chunks
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.progress import log_progress

OFFICIAL = ".json"  # the format that the official SQuAD scripts read: one object, from question id to answer text
_ROWS_PER_CHUNK = 512
_MAX_LISTED_ERRORS = 1000
_OUTPUT_COLUMNS = {"id": str, "question": str, **ANSWER_FIELDS, "rank": int, "error": str, "file": str, "place": str}


class InputRow(NamedTuple):
    """One question of an input file."""

    file: str
    place: str  # where it is in the file, such as "line 3"
    id: str
    question: str
    passages: tuple[str, ...]
    error: str | None  # why it cannot be answered


@dataclass
class BatchPredictor:
    """One `predict` job. Call `validate`, which fills in the counts, and then `write`."""

    files: Files
    columns: Columns | None
    ending: str  # the output file's extension, which picks its format
    top_k: int = 1
    total: int = 0  # rows in the files
    failed: int = 0  # rows that cannot be answered
    characters: int = 0  # how much text the model will read
    errors: list[Issue] = field(default_factory=list)  # the first of the failed rows

    def validate(self) -> None:
        """Count the rows and their errors, and raise for anything that would stop the job.

        This reads the files to their end, so that a job fails before the model has done any work.
        """
        if self.ending == OFFICIAL and self.top_k > 1:
            raise SpanflowError("A .json file holds one answer for each id. For more, write .jsonl or a table.")
        hash_by_id: dict[str, int] = {}
        for row in _read_input_rows(self.files, self.columns):
            self.total += 1
            self.characters += sum(len(row.question) + len(passage) for passage in row.passages)
            if row.error:
                self.failed += 1
                if self.failed <= _MAX_LISTED_ERRORS:
                    self.errors.append(Issue(file=row.file, place=row.place, id=row.id, reason=row.error))
            elif self.ending == OFFICIAL:
                _require_unambiguous_id(row, hash_by_id)
        if self.failed == self.total:
            first = self.errors[0]
            raise SpanflowError(
                f"None of the {self.total:,} rows can be answered. In {first.file}, {first.place}, {first.reason}."
            )

    def write(self, reader: Reader, path: Path) -> None:
        """Answer every row, and write the predictions to `path`."""
        records = self._predict(reader)
        if self.ending == OFFICIAL:
            _write_official(path, records)
        elif self.ending == ".jsonl":
            WRITERS[self.ending](path, _OUTPUT_COLUMNS, records)
        else:
            WRITERS[self.ending](path, _OUTPUT_COLUMNS, _one_row_per_answer(records))

    def _predict(self, reader: Reader) -> Iterator[dict[str, Any]]:
        """Yield a record for each input row. One that cannot be answered has an error, and None for an answer."""
        rows = _read_input_rows(self.files, self.columns)
        row_chunks = chunks(rows, context=lambda row: row.passages, most=_ROWS_PER_CHUNK)
        for chunk in log_progress("predict", row_chunks, self.total):
            questions = [row.question for row in chunk if not row.error]
            contexts = [row.passages for row in chunk if not row.error]
            answers = iter(reader.top_many(questions, contexts, self.top_k))
            for row in chunk:
                prediction = dict.fromkeys(ANSWER_FIELDS) if row.error else as_record(next(answers), self.top_k)
                yield {
                    "id": row.id,
                    "question": row.question,
                    **prediction,
                    "error": row.error,
                    "file": row.file,
                    "place": row.place,
                }


def _read_input_rows(files: Files, columns: Columns | None) -> Iterator[InputRow]:
    """Yield every row of the files. Labels are not needed here, so a fault in them is not an error."""
    for name, path in files:
        for row in read_rows(path, name, columns):
            if row.passages:
                passages = row.passages
                problem = None  # it cannot be trained on, but it can still be answered
            else:
                passages = (row.context,)
                problem = row.problem
            unlabelled = row._replace(context="".join(passages), answers=None, document=None, problem=problem)
            yield InputRow(
                file=name,
                place=row.place,
                id=printable(row.id or row.place),
                question=printable(row.question),
                passages=passages,
                error=row_error(unlabelled),
            )


def _require_unambiguous_id(row: InputRow, hash_by_id: dict[str, int]) -> None:
    """Record the row's id in `hash_by_id`, and raise if an earlier row used that id for another question."""
    row_hash = hash((row.question, row.passages))
    first_hash = hash_by_id.setdefault(row.id, row_hash)
    if first_hash != row_hash:
        raise SpanflowError(
            f"Different questions have the id {row.id!r} (the second in {row.file}, {row.place}), and "
            "a .json file holds one answer for each id. Write .jsonl or a table, which keep both."
        )


def _one_row_per_answer(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Flatten records for a table, which cannot nest a list of answers. Each row gets its answer's rank."""
    for record in records:
        if "answers" in record:
            answers = record.pop("answers")
            for rank, answer in enumerate(answers, start=1):
                yield {**record, **answer, "rank": rank}
        elif record["error"]:
            yield {**record, "rank": None}
        else:
            yield {**record, "rank": 1}


def _write_official(path: Path, records: Iterable[dict[str, Any]]) -> None:
    answers = {record["id"]: record["answer"] for record in records if not record["error"]}
    path.write_text(json.dumps(answers, indent=0), encoding="utf-8")
