"""A teacher's opinion of each training question: its likeliest starts and ends, as characters, with their logits.

Characters suit any student, so one reading serves whatever tokenizer, caps and settings come after.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.aligning import by_question, whole
from spanflow.qa_model.asking import chunks
from spanflow.qa_model.counting import counted
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.findings import Page
from spanflow.qa_model.reader import Reader

LESSONS = "lessons.parquet"
PLACES = 16  # for each of start and end; the character -1 stands for "no answer"


def _lesson(pages: list[Page]) -> tuple[np.ndarray, np.ndarray]:
    characters, logits = np.full((PLACES, 2), -1, np.int32), np.full((PLACES, 2), -np.inf, np.float32)
    if not pages:  # the teacher's tokenizer finds nothing in the passage
        logits[0] = 0
        return characters, logits
    page = whole(pages)
    best = np.argsort(-page.logits, axis=0)[:PLACES]
    edges = np.concatenate([[[-1, -1]], np.stack([page.starts, page.ends], axis=1)])
    characters[: len(best)], logits[: len(best)] = (np.take_along_axis(each, best, 0) for each in (edges, page.logits))
    return characters, logits


def teach(teacher: Path, train: Path, device: str, out: Path) -> dict[str, Any]:
    """On a GPU the full model reads, as an int8 reader would leave the card idle."""
    reader, questions = Reader.load(teacher, pick_device(device).type), QuestionSet.read(train)
    schema = pa.schema({"characters": pa.list_(pa.int32(), 2 * PLACES), "logits": pa.list_(pa.float32(), 2 * PLACES)})
    with pq.ParquetWriter(out / LESSONS, schema) as writer:
        batches = chunks(questions.questions, lambda each: each.context)
        for some in map(QuestionSet, counted("teach", batches, len(questions))):
            lessons = map(_lesson, by_question(reader.pages(some.texts, some.contexts), len(some)))
            columns = (pa.FixedSizeListArray.from_arrays(np.ravel(each), 2 * PLACES) for each in zip(*lessons))
            writer.write_table(pa.table(list(columns), schema=schema))
    return {}
