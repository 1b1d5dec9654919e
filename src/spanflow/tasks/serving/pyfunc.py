"""Saving a bundle as an MLflow pyfunc model, which carries spanflow's code and names its requirements."""

import warnings
from importlib.metadata import version
from pathlib import Path

import spanflow
from spanflow.qa_model.bundle import ENSEMBLE, BundleMetadata, member_folders

_COMMON_LIBRARIES = ["mlflow", "joblib", "pandas", "numpy", "safetensors", "tokenizers"]


def save_pyfunc(bundle: Path, path: Path) -> None:
    import mlflow.pyfunc

    from spanflow.tasks.serving.dataframes import SIGNATURE

    libraries = [*_COMMON_LIBRARIES, *_runtime_libraries(bundle)]
    warnings.filterwarnings("ignore", ".*input example was not provided")  # it would only serve to guess the signature
    mlflow.pyfunc.save_model(
        str(path),
        python_model=str(Path(__file__).with_name("pyfunc_model.py")),
        code_paths=[str(Path(spanflow.__file__).parent)],
        artifacts={"bundle": str(bundle)},
        signature=SIGNATURE,
        pip_requirements=[_pinned(name) for name in libraries],
    )


def _runtime_libraries(bundle: Path) -> list[str]:
    """The libraries that run this kind of model. An int8 model needs no torch."""
    metadata = BundleMetadata.load(bundle)
    if metadata.architecture == ENSEMBLE:
        libraries = set()
        for member in member_folders(bundle):
            libraries.update(_runtime_libraries(member))
        return sorted(libraries)
    if metadata.int8:
        return ["onnxruntime"]
    if metadata.architecture == "transformer":
        return ["torch", "transformers"]
    return ["torch", "nltk"]


def _pinned(library: str) -> str:
    public_version = version(library).partition("+")[0]  # without a build's suffix, such as torch's +cpu
    return f"{library}=={public_version}"
