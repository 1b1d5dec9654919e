"""Wrapping a bundle as an MLflow model that carries its code and names its requirements."""

import warnings
from importlib.metadata import version
from pathlib import Path

import spanflow
from spanflow.qa_model.bundle import INT8


def save_pyfunc(bundle: Path, architecture: str, path: Path) -> None:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    in_torch = ["torch", "transformers" if architecture == "transformer" else "nltk"]
    engine = ["onnxruntime"] if (bundle / INT8).exists() else in_torch
    libraries = ["mlflow", "pandas", "numpy", "safetensors", "tokenizers", *engine]
    outputs = {"answer": "string", "start": "long", "end": "long", "score": "double"}
    warnings.filterwarnings("ignore", ".*input example was not provided")  # it would only serve to guess the signature
    mlflow.pyfunc.save_model(
        str(path),
        python_model=str(Path(__file__).with_name("serving.py")),
        code_paths=[str(Path(spanflow.__file__).parent)],
        artifacts={"bundle": str(bundle)},
        signature=ModelSignature(
            Schema([ColSpec("string", "question"), ColSpec("string", "context")]),
            Schema([ColSpec(kind, name) for name, kind in outputs.items()]),
        ),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in libraries],  # not torch's +cpu
    )
