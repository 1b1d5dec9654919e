"""The pyfunc that MLflow stores as code beside a bundle, so that a version holds no pickle."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.reader import Reader


class ServedReader(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.reader = Reader.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            answers = self.reader.answer_many(list(model_input["question"]), list(model_input["context"]))
        except SpanflowError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        return pd.DataFrame(map(asdict, answers), model_input.index, ["answer", "start", "end", "score"])


set_model(ServedReader())
