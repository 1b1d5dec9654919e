"""Resolving the MODEL that a user names: a version, an alias, a `models:/` URI, a bundle's folder, or `hf:NAME`."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanflow import DEFAULT_NAME
from spanflow.qa_model.cpu import estimated_inference_seconds
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.tasks.registry.versions import BUNDLE_ARTIFACT, Version, get_version
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader
    from spanflow.tasks.cache.local import StageOutput

_MODELS_URI = re.compile(r"models:/(?P<name>[^/@]+)[/@](?P<version>.+)")
_BASE_SIZE_PARAMETERS = 100_000_000  # assumed of an encoder whose size is not known
_SECONDS_TO_START_A_GPU = 2


@dataclass(frozen=True)
class ModelRef:
    """A reference to a trained model. It has the digest of the model's files, so cache keys need no download."""

    label: str
    digest: str
    source: Version | Path | str  # a string names a Hugging Face reader
    read_all: bool = False  # every window of a long passage, and not only those that rank highest

    @classmethod
    def resolve(cls, model: str | int | Path, name: str = DEFAULT_NAME, read_all: bool = False) -> Self:
        """`name` is the registered model that a bare number or alias belongs to."""
        return replace(cls._find(model, name), read_all=read_all)

    @classmethod
    def _find(cls, model: str | int | Path, name: str) -> Self:
        text = str(model)
        if text.startswith("hf:"):
            repository = text.removeprefix("hf:")
            return cls(label=text, digest=f"hf:{revision_of(repository)}", source=repository)
        uri = _MODELS_URI.fullmatch(text)
        if uri:
            return cls.from_version(get_version(uri["name"], uri["version"]))
        if not isinstance(model, Path) and is_number_or_alias(text, relative_to=Path()):
            return cls.from_version(get_version(name, text))
        folder = Path(text).expanduser()
        if not folder.is_dir():
            raise SpanflowError(f"There is no folder {text}. A model from the Hugging Face hub is written hf:{text}.")
        return cls(label=folder.resolve().name, digest=value_digest(folder_digests(folder)), source=folder)

    @classmethod
    def from_version(cls, version: Version) -> Self:
        if version.is_pruned:
            raise SpanflowError(f"The model of {version} was deleted by `spanflow versions --prune`. Name another.")
        return cls(label=str(version), digest=version.tag("bundle"), source=version)

    @classmethod
    def from_output(cls, label: str, output: StageOutput[Any]) -> Self:
        """The bundle that a stage has made or copied."""
        return cls(label=label, digest=output.digest("bundle/"), source=output.path / "bundle")

    @property
    def version(self) -> Version | None:
        """Its version, if it is from the registry."""
        return self.source if isinstance(self.source, Version) else None

    @contextmanager
    def bundle(self) -> Iterator[Path]:
        """The folder of its bundle, fetched if need be for as long as the block lasts."""
        if isinstance(self.source, Path):
            yield self.source
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            if isinstance(self.source, str):
                from spanflow.qa_model.inference.hf_import import import_hf_reader

                folder = Path(scratch)
                import_hf_reader(self.source, folder)
            else:
                folder = self.source.download(BUNDLE_ARTIFACT, Path(scratch))
                if value_digest(folder_digests(folder)) != self.digest:
                    raise SpanflowError(f"The files of {self.label} are not those that were registered: restore them.")
            yield folder

    def gpu_parameters(self) -> int:
        """About how many parameters a GPU would run for it, found without fetching it. 0 if a GPU would not help."""
        if isinstance(self.source, str):
            return _BASE_SIZE_PARAMETERS
        if isinstance(self.source, Path):
            from spanflow.qa_model.bundle import gpu_parameters

            return gpu_parameters(self.source)
        metrics = self.source.metrics()
        is_word_model = self.source.params().get("model.architecture", "transformer") != "transformer"
        serves_int8 = "int8_validation_f1" in metrics
        if is_word_model or serves_int8:
            return 0
        return int(metrics.get("parameters", _BASE_SIZE_PARAMETERS))

    def reader(self, abstain: bool = False, characters: int | None = None) -> Reader:
        """Load the model in the form that serves: its int8 form, if it has one.

        `abstain` lets a Hugging Face reader give no answer; a bundle knows for itself whether it may. If the reader is
        to read only so many `characters`, a GPU is used only if that repays starting it.
        """
        from spanflow.qa_model.inference.reader import Reader

        device = Workspace().device
        if device == "auto" and characters is not None:
            seconds_on_cpu = estimated_inference_seconds(characters, self.gpu_parameters())
            if seconds_on_cpu < _SECONDS_TO_START_A_GPU:
                device = "cpu"
        if isinstance(self.source, str):
            reader = Reader.from_hugging_face(self.source, device, abstain=abstain)
        else:
            with self.bundle() as folder:
                reader = Reader.load(folder, device, full=False)
        return reader.reading_everything() if self.read_all else reader


def is_number_or_alias(text: str, relative_to: Path) -> bool:
    """Whether `text` names a version. Any alias but the two usual ones gives way to a folder of that name."""
    if text.isdecimal() or text in ("champion", "challenger"):
        return True
    return bool(re.fullmatch(r"[\w-]+", text)) and not (relative_to / text).is_dir()


def load(
    model: str | int | Path = "champion", name: str = DEFAULT_NAME, abstain: bool = False, read_all: bool = False
) -> Reader:
    """Load a model to answer with: a version, an alias, a `models:/` URI, a bundle's folder, or `hf:NAME`."""
    return ModelRef.resolve(model, name, read_all).reader(abstain)
