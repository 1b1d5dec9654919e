"""The pyfunc that MLflow stores as code beside a bundle, so that a version holds no pickle."""

import sys
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


def _unimport() -> dict[str, Any]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "spanflow"}


class ServedReader(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        """MLflow has put this version's own spanflow first on the path, but another may be imported already."""
        others = _unimport()
        try:
            from spanflow.qa_model.inference.reader import Reader
            from spanflow.tasks.serving.dataframes import FrameReader

            self.frames = FrameReader(Reader.load(context.artifacts["bundle"]))
        finally:
            _unimport()
            sys.modules.update(others)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.frames.predict(model_input, params)


set_model(ServedReader())
