"""The work of the evaluate stage: a reader answers every question, and is scored and timed.

The stage's cache key covers this module and all that it imports. So `Reader` must be imported here for real, and not
under TYPE_CHECKING as in results.py, or a change to the reader would leave stale scores in the cache.
"""

import time
from typing import Any

import polars as pl

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.inference.reader import Reader


def evaluate_reader(reader: Reader, questions: QuestionSet) -> tuple[pl.DataFrame, dict[str, Any], dict[str, Any]]:
    """Return the results table, its summary, and the model's speed and size."""
    started = time.perf_counter()
    table = results.of_reader(questions, reader)
    seconds = time.perf_counter() - started

    scores = results.summary(table) | {"unknown_data": list(reader.unknown_data)}
    device, parameters = reader.describe()
    cost = {"questions_per_second": len(questions) / seconds, "device": device, "million_parameters": parameters / 1e6}
    return table, scores, cost
