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

SIGNATURE = ModelSignature(
    inputs=Schema(
        [
            ColSpec("string", "question"),
            ColSpec("string", "context", required=False),
            # As an Array, MLflow would pad every passage to the longest, and refuse a row without any.
            ColSpec(AnyType(), "contexts", required=False),
        ]
    ),
    outputs=Schema(
        [
            *(ColSpec(data_type, name) for name, data_type in _ANSWER_COLUMNS.items()),
            ColSpec(Array(_ANSWER_OBJECT), "answers", required=False),
        ]
    ),
    params=ParamSchema([ParamSpec("top_k", DataType.long, default=1)]),
)


class FrameReader:
    """Answers each row of a data frame."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Each row has a `question`, and either a `context` or a list of `contexts`."""
        top_k = (params or {}).get("top_k", 1)
        try:
            answers_by_row = self.reader.top_many(list(frame["question"]), _contexts(frame), top_k)
        except SpanflowError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        columns = list(_ANSWER_COLUMNS)
        if top_k > 1:
            columns.append("answers")
        records = [as_record(answers, top_k) for answers in answers_by_row]
        return pd.DataFrame(records, index=frame.index, columns=columns)


def _contexts(frame: pd.DataFrame) -> list[Any]:
    """For each row, its `contexts` if it has any, and otherwise its `context`."""
    absent = [None] * len(frame)
    contexts = []
    for passage, passages in zip(frame.get("context", absent), frame.get("contexts", absent)):
        has_passages = isinstance(passages, list | np.ndarray) and len(passages) > 0
        contexts.append(list(passages) if has_passages else passage)
    return contexts
