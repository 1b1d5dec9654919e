"""A bundle is a trained model on disk: a self-contained folder of safetensors, ONNX and JSON files, with no pickle.

Every later release must load what this one writes. docs/models.md describes the format.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from spanflow.qa_model.data.fingerprints import merge_fingerprints
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.reader_config import ReaderConfig

FORMAT = 4
METADATA_FILE = "spanflow.json"
INT8_FILE = "int8.onnx"
FINGERPRINTS_FILE = "seen.safetensors"
LABELS_FILE = "labels.safetensors"  # hashes of the labels that the model has learnt. Formats 1 to 3 lack it.
ENSEMBLE = "ensemble"  # the architecture of a bundle that is made of other bundles
MEMBERS = "members"  # the folder that holds those bundles

_NOT_TOKENIZER = re.compile(
    rf"{METADATA_FILE}|{INT8_FILE}|{FINGERPRINTS_FILE}|{LABELS_FILE}|config\.json|model.*\.safetensors.*"
)
_BYTES_PER_PARAMETER = 4


@dataclass(frozen=True)
class BundleMetadata:
    """The contents of a bundle's spanflow.json."""

    architecture: str
    reader_config: ReaderConfig  # stored under the key "reading"
    origin: dict[str, Any]  # the settings and data that made the model, for people to read
    int8: ReaderConfig | None = None  # the int8 model's own config, if the bundle has an int8 model
    unknown_data: Sequence[str] = ()  # Hugging Face models it derives from, whose training passages are not known

    def save(self, folder: Path, seen: np.ndarray, parents: Sequence[Path] = ()) -> None:
        """Write spanflow.json, and `seen`, the fingerprints of the training and validation passages.

        `parents` are the bundles that this model started from, was distilled from or is an ensemble of. It inherits
        their fingerprints and their `unknown_data`.
        """
        inherited = [load_fingerprints(parent) for parent in parents]
        save_file({"fingerprints": merge_fingerprints([seen, *inherited])}, folder / FINGERPRINTS_FILE)

        unknown_data = set(self.unknown_data)
        for parent in parents:
            unknown_data.update(self.load(parent).unknown_data)
        stored = {
            "format": FORMAT,
            "architecture": self.architecture,
            "reading": asdict(self.reader_config),
            "origin": self.origin,
            "int8": asdict(self.int8) if self.int8 else None,
            "unknown_data": sorted(unknown_data),
        }
        write_json(folder / METADATA_FILE, stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read spanflow.json, in the current format or any earlier one."""
        if not (folder / METADATA_FILE).is_file():
            raise SpanflowError(f"{folder} is not a spanflow model: it has no {METADATA_FILE}. Is it hf:{folder}?")
        stored = read_json(folder / METADATA_FILE)
        if stored["format"] > FORMAT:
            raise SpanflowError(f"{folder} has format {stored['format']}, from a newer spanflow. Upgrade to load it.")

        reader_config = ReaderConfig.from_dict(stored["reading"])
        int8 = None
        if stored.get("int8"):
            int8 = ReaderConfig.from_dict(stored["int8"])
            if stored["format"] == 1:
                int8 = _upgrade_format_1_int8(int8, reader_config)
        return cls(
            architecture=stored["architecture"],
            reader_config=reader_config,
            origin=stored["origin"],
            int8=int8,
            unknown_data=stored.get("unknown_data", ()),
        )


def _upgrade_format_1_int8(int8: ReaderConfig, full: ReaderConfig) -> ReaderConfig:
    """Compose the two calibrations into one. Format 1 applies the int8 model's after the full model's."""
    slope, intercept = int8.calibration
    full_slope, full_intercept = full.calibration
    return replace(int8, calibration=(slope * full_slope, slope * full_intercept + intercept))


@contextmanager
def wrap_load_errors(folder: Path) -> Iterator[None]:
    """Report any unexpected error inside the block as damage to the bundle in `folder`."""
    try:
        yield
    except SpanflowError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower
        raise SpanflowError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from None


def member_folders(folder: Path) -> list[Path]:
    """The bundles that make up the ensemble in `folder`."""
    count = BundleMetadata.load(folder).origin["members"]
    return [folder / MEMBERS / str(index) for index in range(count)]


def gpu_parameters(folder: Path) -> int:
    """Estimate, from file sizes, how many of the bundle's parameters would run on a GPU.

    An int8 model counts as 0 because it stays on the CPU, and a word model because it is small.
    """
    with wrap_load_errors(folder):
        metadata = BundleMetadata.load(folder)
    if metadata.architecture == ENSEMBLE:
        return sum(gpu_parameters(member) for member in member_folders(folder))
    if metadata.architecture != "transformer" or metadata.int8:
        return 0
    return sum(path.stat().st_size for path in folder.glob("model*.safetensors")) // _BYTES_PER_PARAMETER


def tokenizer_files(folder: Path) -> list[str]:
    """The names of the bundle's tokenizer files. They vary by tokenizer, so they are found by ruling out the rest."""
    return sorted(path.name for path in folder.iterdir() if path.is_file() and not _NOT_TOKENIZER.fullmatch(path.name))


def load_fingerprints(folder: Path) -> np.ndarray:
    """Fingerprints of the passages that the model was trained or validated on."""
    return load_file(folder / FINGERPRINTS_FILE)["fingerprints"]
