"""What MODEL means: a version, an alias, a `models:/` URI, a bundle folder, or `hf:NAME`."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from spanflow import DEFAULT_NAME
from spanflow.qa_model.cpu import seconds_to_read
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.versions import Version
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader
    from spanflow.tasks.cache.local import StageOutput

_USUAL_PARAMETERS = 100_000_000  # of a base-sized encoder
_SECONDS_TO_START_A_GPU = 2


def names_a_version(text: str, within: Path) -> bool:
    """A number or an alias. Any but the two usual aliases gives way to a folder of that name."""
    usual = text.isdecimal() or text in ("champion", "challenger")
    return usual or bool(re.fullmatch(r"[\w-]+", text) and not (within / text).is_dir())


@dataclass(frozen=True)
class ModelRef:
    """Known by the digest of its content, so that cached answers are found without fetching it."""

    label: str
    digest: str
    source: Version | Path | str  # a string names a Hugging Face reader

    @classmethod
    def of_version(cls, version: Version) -> Self:
        return cls(str(version), version.tag("bundle"), version)

    @classmethod
    def in_output(cls, label: str, output: StageOutput) -> Self:
        """The bundle that a stage has made or copied."""
        return cls(label, output.digest("bundle/"), output.path / "bundle")

    @classmethod
    def resolve(cls, model: str | int | Path, name: str = DEFAULT_NAME) -> Self:
        text = str(model)
        if text.startswith("hf:"):
            return cls(text, f"hf:{revision_of(text[3:])}", text[3:])
        if uri := re.fullmatch(r"models:/([^/@]+)[/@](.+)", text):
            return cls.of_version(registry.get(*uri.groups()))
        folder = Path(text).expanduser()
        if not isinstance(model, Path) and names_a_version(text, Path()):
            return cls.of_version(registry.get(name, text))
        if not folder.is_dir():
            raise SpanflowError(f"There is no folder {text}. A model from the Hugging Face hub is written hf:{text}.")
        return cls(folder.resolve().name, value_digest(folder_digests(folder)), folder)

    @contextmanager
    def bundle(self) -> Iterator[Path]:
        """Its folder, for as long as the block lasts."""
        if isinstance(self.source, Path):
            yield self.source
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            if isinstance(self.source, str):
                from spanflow.qa_model.inference.hf_import import import_hf_reader

                import_hf_reader(self.source, folder := Path(scratch))
            else:
                folder = self.source.download(registry.BUNDLE, Path(scratch))
                if value_digest(folder_digests(folder)) != self.digest:
                    raise SpanflowError(f"The files of {self.label} are not those that were registered: restore them.")
            yield folder

    def gpu_parameters(self) -> int:
        """About how many parameters a GPU would run for it, found without fetching it. 0 if a GPU would not help."""
        if isinstance(self.source, str):
            return _USUAL_PARAMETERS
        if isinstance(self.source, Path):
            from spanflow.qa_model.bundle import gpu_parameters

            return gpu_parameters(self.source)
        metrics = self.source.metrics()
        word_model = self.source.params().get("model.architecture", "transformer") != "transformer"
        if word_model or "int8_validation_f1" in metrics:
            return 0
        return int(metrics.get("parameters", _USUAL_PARAMETERS))

    def reader(self, abstain: bool = False, characters: int | None = None) -> Reader:
        """`abstain` is for a Hugging Face reader, as a bundle knows for itself.

        If it is to read only so many `characters`, a GPU is used only if that repays starting it.
        """
        from spanflow.qa_model.inference.reader import Reader

        device = Workspace().device
        if device == "auto" and characters is not None:
            quick = seconds_to_read(characters, self.gpu_parameters()) < _SECONDS_TO_START_A_GPU
            device = "cpu" if quick else device
        if isinstance(self.source, str):
            return Reader.from_hugging_face(self.source, device, abstain)
        with self.bundle() as folder:
            return Reader.load(folder, device, full=False)


def load(model: str | int | Path = "champion", name: str = DEFAULT_NAME, abstain: bool = False) -> Reader:
    return ModelRef.resolve(model, name).reader(abstain)
