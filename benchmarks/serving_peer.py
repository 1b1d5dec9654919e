"""The peer of `spanflow serve`: transformers, as an MLflow model. PEER_MODEL is its folder, and PEER_DTYPE its type."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class PeerReader(PythonModel):
    """It has no signature, which spares MLflow from checking each request against one."""

    def load_context(self, context: PythonModelContext) -> None:
        from hf_inference import BaselineReader

        self.reader = BaselineReader(Path(os.environ["PEER_MODEL"]), bf16=os.environ["PEER_DTYPE"] == "bf16")

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        answers = self.reader(list(model_input["question"]), list(model_input["context"]))
        return [{"answer": answer} for answer in answers]


set_model(PeerReader())
