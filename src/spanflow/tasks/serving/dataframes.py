"""A reader behind MLflow's interface for models, which takes and returns data frames."""

from itertools import chain
from typing import Any, get_type_hints

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array, DataType, Object, Property

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import ANSWER_FIELDS, Part
from spanflow.qa_model.inference.reader import Reader
from spanflow.tasks.serving.records import Query, answer_queries

_MLFLOW_TYPES: dict[type, DataType] = {str: DataType.string, int: DataType.long, float: DataType.double}
_ANSWER_COLUMNS = {name: _MLFLOW_TYPES[python_type] for name, python_type in ANSWER_FIELDS.items()}
_PARTS = Array(Object([Property(name, _MLFLOW_TYPES[kind]) for name, kind in get_type_hints(Part).items()]))
_ANSWER_OBJECT = Object(
    [*(Property(name, kind) for name, kind in _ANSWER_COLUMNS.items()), Property("parts", _PARTS, required=False)]
)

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
            *(ColSpec(kind, name) for name, kind in _ANSWER_COLUMNS.items()),
            ColSpec(_PARTS, "parts", required=False),
            ColSpec(Array(_ANSWER_OBJECT), "answers", required=False),
            ColSpec("string", "error", required=False),
        ]
    ),
    params=ParamSchema(
        [ParamSpec("top_k", DataType.long, default=1), ParamSpec("min_score", DataType.double, default=0.0)]
    ),
)


class FrameReader:
    """Answers each row of a data frame."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """If some rows cannot be answered, there is an `error` column, and their other columns hold None."""
        top_k = (params or {}).get("top_k", 1)
        min_score = (params or {}).get("min_score", 0.0)
        queries = [Query.of(record) for record in frame.to_dict("records")]
        try:
            outcomes = answer_queries(self.reader, queries, top_k, min_score)
        except SpanflowError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        predictions = [outcome.prediction for outcome in outcomes]
        columns = list(dict.fromkeys(chain(ANSWER_FIELDS, *predictions)))
        rows = [[prediction.get(name) for name in columns] for prediction in predictions]
        # With a missing value in it, a column of offsets would turn into floats, and JSON has no NaN.
        return pd.DataFrame(rows, index=frame.index, columns=columns, dtype=object if "error" in columns else None)
