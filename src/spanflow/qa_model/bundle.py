"""A model on disk: a folder of safetensors, ONNX and JSON files, with no pickle, that needs nothing else to load.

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

FORMAT = 3
METADATA_FILE = "spanflow.json"
INT8_FILE = "int8.onnx"
FINGERPRINTS_FILE = "seen.safetensors"
ENSEMBLE, MEMBERS = "ensemble", "members"


@dataclass(frozen=True)
class BundleMetadata:
    architecture: str
    reading: ReaderConfig
    origin: dict[str, Any]  # the settings and data that made the model, for people to read
    int8: ReaderConfig | None = None  # if there is an int8 reader, the reading that was fitted to it
    unknown_data: Sequence[str] = ()  # the Hugging Face readers behind it, whose passages have no fingerprints

    def save(self, folder: Path, seen: np.ndarray, parents: Sequence[Path] = ()) -> None:
        """A model has seen whatever its `parents` have: the bundles that it started from, learnt from or is made of."""
        save_file(
            {"fingerprints": merge_fingerprints([seen, *map(load_fingerprints, parents)])}, folder / FINGERPRINTS_FILE
        )
        unknown = {name for card in (self, *map(self.load, parents)) for name in card.unknown_data}
        write_json(folder / METADATA_FILE, {"format": FORMAT, **asdict(self), "unknown_data": sorted(unknown)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / METADATA_FILE).is_file():
            raise SpanflowError(f"{folder} is not a spanflow model: it has no {METADATA_FILE}. Is it hf:{folder}?")
        card = read_json(folder / METADATA_FILE)
        if card["format"] > FORMAT:
            raise SpanflowError(f"{folder} has format {card['format']}, from a newer spanflow. Upgrade to load it.")
        reading, int8 = ReaderConfig.of(card["reading"]), ReaderConfig.of(card["int8"]) if card.get("int8") else None
        if int8 and card["format"] == 1:  # its calibration is one to apply after the full model's
            (slope, intercept), (first_slope, first_intercept) = int8.calibration, reading.calibration
            int8 = replace(int8, calibration=(slope * first_slope, slope * first_intercept + intercept))
        return cls(card["architecture"], reading, card["origin"], int8, card.get("unknown_data", ()))


@contextmanager
def wrap_load_errors(folder: Path) -> Iterator[None]:
    """Whatever goes wrong inside is put down to the bundle's files."""
    try:
        yield
    except SpanflowError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower
        raise SpanflowError(f"The model in {folder} is damaged ({type(error).__name__}: {error}).") from None


def member_folders(folder: Path) -> list[Path]:
    return [folder / MEMBERS / str(at) for at in range(BundleMetadata.load(folder).origin["members"])]


def gpu_parameters(folder: Path) -> int:
    """About how many parameters a GPU would run for it. An int8 reader stays on the CPU, and word models are small."""
    with wrap_load_errors(folder):
        card = BundleMetadata.load(folder)
    if card.architecture == ENSEMBLE:
        return sum(map(gpu_parameters, member_folders(folder)))
    if card.architecture != "transformer" or card.int8:
        return 0
    return sum(path.stat().st_size for path in folder.glob("model*.safetensors")) // 4


def tokenizer_files(folder: Path) -> list[str]:
    others = re.compile(rf"{METADATA_FILE}|{INT8_FILE}|{FINGERPRINTS_FILE}|config\.json|model.*\.safetensors.*")
    return sorted(path.name for path in folder.iterdir() if path.is_file() and not others.fullmatch(path.name))


def load_fingerprints(folder: Path) -> np.ndarray:
    """Fingerprints of the passages that the model was trained or validated on."""
    return load_file(folder / FINGERPRINTS_FILE)["fingerprints"]
