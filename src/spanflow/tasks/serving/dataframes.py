"""A reader behind MLflow's interface for models, which takes and gives data frames."""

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

_KINDS: dict[type, DataType] = {str: DataType.string, int: DataType.long, float: DataType.double}
_ANSWER = {name: _KINDS[kind] for name, kind in ANSWER_FIELDS.items()}
SIGNATURE = ModelSignature(
    Schema(
        [
            ColSpec("string", "question"),
            ColSpec("string", "context", required=False),
            # As an Array, MLflow would pad every passage to the longest, and refuse a row without any.
            ColSpec(AnyType(), "contexts", required=False),
        ]
    ),
    Schema(
        [
            *(ColSpec(kind, name) for name, kind in _ANSWER.items()),
            ColSpec(Array(Object([Property(name, kind) for name, kind in _ANSWER.items()])), "answers", required=False),
        ]
    ),
    ParamSchema([ParamSpec("top_k", DataType.long, 1)]),
)


class FrameReader:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Each row has a `question`, and either a `context` or a list of `contexts`."""
        top_k = (params or {}).get("top_k", 1)
        one, many = (frame[name] if name in frame else [None] * len(frame) for name in ("context", "contexts"))
        contexts: list[Any] = [
            list(each) if isinstance(each, list | np.ndarray) and len(each) else text for text, each in zip(one, many)
        ]
        try:
            found = self.reader.top_many(list(frame["question"]), contexts, top_k)
        except SpanflowError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        columns = [*_ANSWER, *["answers"] * (top_k > 1)]
        return pd.DataFrame([as_record(answers, top_k) for answers in found], frame.index, columns)
