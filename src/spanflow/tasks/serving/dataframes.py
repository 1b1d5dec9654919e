"""A reader behind MLflow's interface for models, which takes and returns data frames."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array, DataType, Object, Property

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import ANSWER_FIELDS, as_record
from spanflow.qa_model.inference.reader import Reader

_MLFLOW_TYPES: dict[type, DataType] = {str: DataType.string, int: DataType.long, float: DataType.double}
_ANSWER_COLUMNS = {name: _MLFLOW_TYPES[python_type] for name, python_type in ANSWER_FIELDS.items()}
_ANSWER_OBJECT = Object([Property(name, data_type) for name, data_type in _ANSWER_COLUMNS.items()])


def signature(min_score: float = 0.0) -> ModelSignature:
    """Describe requests and responses. `min_score` applies to a request that does not give its own."""
    inputs = [
        ColSpec("string", "question"),
        ColSpec("string", "context", required=False),
        # As an Array, MLflow would pad every passage to the longest, and refuse a row without any.
        ColSpec(AnyType(), "contexts", required=False),
    ]
    outputs = [ColSpec(data_type, name) for name, data_type in _ANSWER_COLUMNS.items()]
    outputs.append(ColSpec(Array(_ANSWER_OBJECT), "answers", required=False))
    params = [ParamSpec("top_k", DataType.long, default=1), ParamSpec("min_score", DataType.double, default=min_score)]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(params))


SIGNATURE = signature()


class FrameReader:
    """Answers each row of a data frame."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Each row has a `question`, and either a `context` or a list of `contexts`."""
        top_k = (params or {}).get("top_k", 1)
        min_score = (params or {}).get("min_score", 0.0)
        try:
            answers_by_row = self.reader.top_many(_questions(frame), _contexts(frame), top_k, min_score=min_score)
        except SpanflowError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        columns = list(_ANSWER_COLUMNS)
        if top_k > 1:
            columns.append("answers")
        records = [as_record(answers, top_k) for answers in answers_by_row]
        return pd.DataFrame(records, index=frame.index, columns=columns)


def _questions(frame: pd.DataFrame) -> list[Any]:
    questions = list(frame["question"])
    for number, question in enumerate(questions, start=1):
        if isinstance(question, list | np.ndarray):
            raise SpanflowError(
                f"Record {number} has a list for its question, but a record holds one question. "
                "Send a record for each question."
            )
    return questions


def _contexts(frame: pd.DataFrame) -> list[Any]:
    """For each row, its `contexts` if it has any, and otherwise its `context`."""
    absent = [None] * len(frame)
    contexts = []
    for passage, passages in zip(frame.get("context", absent), frame.get("contexts", absent)):
        has_passages = isinstance(passages, list | np.ndarray) and len(passages) > 0
        contexts.append(list(passages) if has_passages else passage)
    return contexts
