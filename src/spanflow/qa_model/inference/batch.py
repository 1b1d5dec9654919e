"""Batch prediction: answer files of questions into one output file, a chunk at a time and in their own order."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from spanflow.qa_model.data.check import Issue, passages_to_answer, printable
from spanflow.qa_model.data.formats import Columns, Files, read_rows
from spanflow.qa_model.data.formats.writers import WRITERS
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import ANSWER_FIELDS, as_record, chunks, validate_min_score
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.progress import log_progress

SQUAD_JSON = ".json"  # what the official SQuAD scripts read: one object, from question id to answer text
_ROWS_PER_CHUNK = 512
_MAX_LISTED_ERRORS = 1000


class InputRow(NamedTuple):
    """One question of an input file."""

    file: str
    place: str  # where it is in the file, such as "line 3"
    id: str
    question: str
    passages: tuple[str, ...]
    error: str | None  # why it cannot be answered
    extras: Mapping[str, str]  # its other columns


@dataclass
class Counts:
    """What became of the rows of a job."""

    total: int = 0
    failed: int = 0  # rows that cannot be answered
    empty: int = 0  # rows that the model read, and gave no answer to
    errors: list[dict[str, Any]] = field(default_factory=list)  # the first of the failed rows, each an `Issue`

    def add(self, row: InputRow) -> None:
        self.total += 1
        if row.error:
            self.failed += 1
            if self.failed <= _MAX_LISTED_ERRORS:
                self.errors.append(Issue(file=row.file, place=row.place, id=row.id, reason=row.error)._asdict())

    def require_a_good_row(self) -> None:
        if not self.total:
            raise SpanflowError("There are no questions to answer.")
        if self.failed == self.total:
            first = "In {file}, {place}, {reason}.".format(**self.errors[0])
            raise SpanflowError(f"None of the {self.total:,} rows can be answered. {first}")


@dataclass
class BatchPredictor:
    """One `predict` job. Call `validate`, which fills in the last three fields, and then `write`."""

    ANSWER_COLUMNS: ClassVar[dict[str, type]] = ANSWER_FIELDS
    INPUT_FILE_COLUMN: ClassVar[str] = "file"

    files: Files
    columns: Columns | None
    ending: str  # the output file's extension, which picks its format
    top_k: int = 1
    min_score: float = 0.0
    total: int = 0  # rows in the files
    characters: int = 0  # how much text the model will read
    extra_columns: dict[str, str] = field(default_factory=dict)  # from each one's name in the input to its name here

    def validate(self) -> None:
        """Raise for anything that would stop the job.

        This reads the files to their end, so that a job fails before the model has done any work.
        """
        validate_min_score(self.min_score)
        if self.ending == SQUAD_JSON and self.top_k > 1:
            raise SpanflowError("A .json file holds one answer for each id. For more, write .jsonl or a table.")
        counts = Counts()
        extras: dict[str, str] = {}
        hash_by_id: dict[str, int] = {}
        for row in _read_input_rows(self.files, self.columns):
            counts.add(row)
            extras.update(row.extras)
            self.characters += sum(len(row.question) + len(passage) for passage in row.passages)
            if self.ending == SQUAD_JSON and not row.error:
                _require_unambiguous_id(row, hash_by_id)
        counts.require_a_good_row()
        self.total = counts.total
        self.extra_columns = _output_names(list(extras), reserved={*self._own_columns(has_parts=True), "answers"})

    def write(self, reader: Reader, path: Path) -> Counts:
        """Answer every row, write the predictions to `path`, and return the counts of what was written."""
        counts = Counts()
        records = self._predict(reader, counts)
        columns = self._own_columns(reader.has_parts) | dict.fromkeys(self.extra_columns.values(), str)
        if self.ending == SQUAD_JSON:
            _write_squad_json(path, records)
        elif self.ending == ".jsonl":
            WRITERS[self.ending](path, columns, records)
        else:
            WRITERS[self.ending](path, columns, map(_with_parts_as_text, _one_row_per_answer(records)))
        counts.require_a_good_row()
        return counts

    def answer(self, reader: Reader, rows: list[InputRow]) -> list[dict[str, Any]]:
        """Return the fields of each row's answer."""
        questions = [row.question for row in rows]
        contexts = [row.passages for row in rows]
        found = reader.top_many(questions, contexts, self.top_k, min_score=self.min_score)
        return [as_record(answers, self.top_k) for answers in found]

    def _own_columns(self, has_parts: bool) -> dict[str, type]:
        parts = {"parts": str} if has_parts else {}
        about_the_row = {"error": str, self.INPUT_FILE_COLUMN: str, "place": str}
        return {"id": str, "question": str, **self.ANSWER_COLUMNS, **parts, "rank": int, **about_the_row}

    def _predict(self, reader: Reader, counts: Counts) -> Iterator[dict[str, Any]]:
        """Yield a record for each input row. One that cannot be answered has an error, and None for an answer."""
        rows = _read_input_rows(self.files, self.columns)
        row_chunks = chunks(rows, context=lambda row: row.passages, most=_ROWS_PER_CHUNK)
        for chunk in log_progress("predict", row_chunks, self.total):
            refusals = reader.refusals(["" if row.error else row.question for row in chunk])
            checked = [row._replace(error=row.error or refusal) for row, refusal in zip(chunk, refusals)]
            predictions = iter(self.answer(reader, [row for row in checked if not row.error]))
            for row in checked:
                prediction = dict.fromkeys(self.ANSWER_COLUMNS) if row.error else next(predictions)
                counts.add(row)
                counts.empty += prediction["answer"] == ""
                yield {
                    "id": row.id,
                    "question": row.question,
                    **prediction,
                    "error": row.error,
                    self.INPUT_FILE_COLUMN: row.file,
                    "place": row.place,
                    **{output: row.extras[name] for name, output in self.extra_columns.items() if name in row.extras},
                }


def _read_input_rows(files: Files, columns: Columns | None) -> Iterator[InputRow]:
    """Yield every row of the files. Labels are not needed here, so a fault in them is not an error."""
    passage_optional = bool(columns and columns.get("passage_optional"))
    for name, path in files:
        for row in read_rows(path, name, columns):
            passages, error = passages_to_answer(row, passage_optional)
            yield InputRow(
                file=name,
                place=row.place,
                id=printable(row.id or row.place),
                question=printable(row.question),
                passages=passages,
                error=error,
                extras={printable(column): printable(text) for column, text in row.extras.items()},
            )


def _output_names(extra_columns: list[str], reserved: set[str]) -> dict[str, str]:
    """Name each extra column for the output. One that has the name of an output column gets "input_" before it."""
    taken = reserved | set(extra_columns)
    names = {}
    for name in extra_columns:
        output_name = name
        if name.lower() in reserved:
            while output_name in taken:
                output_name = f"input_{output_name}"
            taken.add(output_name)
        names[name] = output_name
    return names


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


def _with_parts_as_text(row: dict[str, Any]) -> dict[str, Any]:
    """A cell cannot hold a list, so it gets the texts of the parts as JSON."""
    if "parts" not in row:
        return row
    return row | {"parts": json.dumps(_part_texts(row), ensure_ascii=False)}


def _part_texts(record: dict[str, Any]) -> list[str]:
    return [part["text"] for part in record.get("parts", ())]


def _write_squad_json(path: Path, records: Iterable[dict[str, Any]]) -> None:
    answers = {}
    for record in records:
        if not record["error"]:
            texts = _part_texts(record)
            answers[record["id"]] = texts if len(texts) > 1 else record["answer"]
    path.write_text(json.dumps(answers, indent=0), encoding="utf-8")
