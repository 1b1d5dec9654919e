"""Answering files of questions into a file of predictions, a batch at a time and in the files' own order."""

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

OFFICIAL = ".json"
_ROWS_AT_ONCE, _MAX_LISTED = 512, 1000
_COLUMNS = {"id": str, "question": str, **ANSWER_FIELDS, "rank": int, "error": str, "file": str, "place": str}


class InputRow(NamedTuple):
    file: str
    place: str
    id: str
    question: str
    passages: tuple[str, ...]
    error: str | None


def _asked(files: Files, columns: Columns | None) -> Iterator[InputRow]:
    """Labels are not needed here, so a fault in them is none."""
    for name, path in files:
        for row in read_rows(path, name, columns):
            passages, problem = row.passages or (row.context,), None if row.passages else row.problem
            error = row_error(row._replace(context="".join(passages), answers=None, document=None, problem=problem))
            yield InputRow(name, row.place, printable(row.id or row.place), printable(row.question), passages, error)


@dataclass
class BatchPredictor:
    files: Files
    columns: Columns | None
    ending: str
    top_k: int = 1
    total: int = 0
    failed: int = 0
    characters: int = 0  # that the model will read
    errors: list[Issue] = field(default_factory=list)

    def validate(self) -> None:
        """Read the files through, so that whatever would stop the job stops it before the model has done any work."""
        if self.ending == OFFICIAL and self.top_k > 1:
            raise SpanflowError("A .json file holds one answer for each id. For more, write .jsonl or a table.")
        ids: dict[str, int] = {}
        for each in _asked(self.files, self.columns):
            self.total += 1
            self.characters += sum(len(each.question) + len(passage) for passage in each.passages)
            if each.error:
                self.failed += 1
                if self.failed <= _MAX_LISTED:
                    self.errors.append(Issue(each.file, each.place, each.id, each.error))
            elif (
                self.ending == OFFICIAL and ids.setdefault(each.id, own := hash((each.question, each.passages))) != own
            ):
                raise SpanflowError(
                    f"Different questions have the id {each.id!r} (the second in {each.file}, {each.place}), and "
                    "a .json file holds one answer for each id. Write .jsonl or a table, which keep both."
                )
        if self.failed == self.total:
            file, place, _, reason = self.errors[0]
            raise SpanflowError(f"None of the {self.total:,} rows can be answered. In {file}, {place}, {reason}.")

    def write(self, reader: Reader, path: Path) -> None:
        records = self._records(reader)
        if self.ending == OFFICIAL:
            _write_official(path, records)
        else:
            WRITERS[self.ending](path, _COLUMNS, records if self.ending == ".jsonl" else _row_for_each_answer(records))

    def _records(self, reader: Reader) -> Iterator[dict[str, Any]]:
        batches = chunks(_asked(self.files, self.columns), lambda each: each.passages, _ROWS_AT_ONCE)
        for batch in log_progress("predict", batches, self.total):
            good = [each for each in batch if not each.error]
            found = iter(
                reader.top_many([each.question for each in good], [each.passages for each in good], self.top_k)
            )
            for each in batch:
                result = dict.fromkeys(ANSWER_FIELDS) if each.error else as_record(next(found), self.top_k)
                origin = {"error": each.error, "file": each.file, "place": each.place}
                yield {"id": each.id, "question": each.question, **result, **origin}


def _row_for_each_answer(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for record in records:
        for rank, answer in enumerate(record.pop("answers", [{}]), start=1):
            yield {**record, **answer, "rank": None if record["error"] else rank}


def _write_official(path: Path, records: Iterable[dict[str, Any]]) -> None:
    answers = {record["id"]: record["answer"] for record in records if not record["error"]}
    path.write_text(json.dumps(answers, indent=0), encoding="utf-8")
