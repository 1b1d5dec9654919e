"""The pyfunc that MLflow stores as code beside a bundle, so that a version holds no pickle."""

import sys
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


def _unimport_spanflow() -> dict[str, Any]:
    """Take spanflow's modules out of `sys.modules`, and return them."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "spanflow"]
    return {name: sys.modules.pop(name) for name in names}


class ServedReader(PythonModel):
    """Answers with the bundle, through the copy of spanflow that was stored with it."""

    def load_context(self, context: PythonModelContext) -> None:
        """MLflow has put this version's own spanflow first on the path, but another may be imported already."""
        imported_before = _unimport_spanflow()
        try:
            from spanflow.qa_model.inference.reader import Reader
            from spanflow.tasks.serving.dataframes import FrameReader

            self.frame_reader = FrameReader(Reader.load(context.artifacts["bundle"]))
        finally:
            _unimport_spanflow()
            sys.modules.update(imported_before)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.frame_reader.predict(model_input, params)


set_model(ServedReader())
