"""Wrapping a bundle as an MLflow model that carries its code and names its requirements."""

import warnings
from importlib.metadata import version
from pathlib import Path

import spanflow
from spanflow.qa_model.bundle import ENSEMBLE, BundleMetadata, member_folders


def _engine(bundle: Path) -> list[str]:
    card = BundleMetadata.load(bundle)
    if card.architecture == ENSEMBLE:
        return sorted({name for member in member_folders(bundle) for name in _engine(member)})
    return ["onnxruntime"] if card.int8 else ["torch", "transformers" if card.architecture == "transformer" else "nltk"]


def save_pyfunc(bundle: Path, path: Path) -> None:
    import mlflow.pyfunc

    from spanflow.tasks.serving.dataframes import SIGNATURE

    libraries = ["mlflow", "joblib", "pandas", "numpy", "safetensors", "tokenizers", *_engine(bundle)]
    warnings.filterwarnings("ignore", ".*input example was not provided")  # it would only serve to guess the signature
    mlflow.pyfunc.save_model(
        str(path),
        python_model=str(Path(__file__).with_name("pyfunc_model.py")),
        code_paths=[str(Path(spanflow.__file__).parent)],
        artifacts={"bundle": str(bundle)},
        signature=SIGNATURE,
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in libraries],  # not torch's +cpu
    )
