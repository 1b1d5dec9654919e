"""The evaluate stage: a reader answers every question, against the clock."""

import time
from typing import Any

import polars as pl

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.inference.reader import Reader


def evaluate_reader(reader: Reader, questions: QuestionSet) -> tuple[pl.DataFrame, dict[str, Any], dict[str, Any]]:
    """The results, their summary, and the model's speed and size."""
    started = time.perf_counter()
    table = results.of_reader(questions, reader)
    speed, (device, parameters) = len(questions) / (time.perf_counter() - started), reader.describe()
    cost = {"questions_per_second": speed, "device": device, "million_parameters": parameters / 1e6}
    return table, results.summary(table) | {"unknown_data": list(reader.unknown_data)}, cost
