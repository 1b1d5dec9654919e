"""What MODEL means: a version, an alias, a `models:/` URI, a bundle folder, or `hf:NAME`."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from spanflow import DEFAULT_NAME
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.tasks import registry
from spanflow.tasks.registry import Version
from spanflow.tasks.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.reader import Reader


@dataclass(frozen=True)
class Model:
    """Known by the digest of its content, so that cached answers are found without fetching it."""

    label: str
    digest: str
    source: Version | Path | str  # a string names a Hugging Face reader

    @classmethod
    def of_version(cls, version: Version) -> Self:
        return cls(str(version), version.tag("bundle"), version)

    @classmethod
    def named(cls, model: str | int | Path, name: str = DEFAULT_NAME) -> Self:
        text = str(model)
        if text.startswith("hf:"):
            return cls(text, revision_of(text[3:]), text[3:])
        if uri := re.fullmatch(r"models:/([^/@]+)[/@](.+)", text):
            return cls.of_version(registry.get(*uri.groups()))
        folder = Path(text).expanduser()
        is_alias = re.fullmatch(r"[\w-]+", text) and (not folder.is_dir() or text in ("champion", "challenger"))
        if not isinstance(model, Path) and (text.isdecimal() or is_alias):
            return cls.of_version(registry.get(name, text))
        if not folder.is_dir():
            raise SpanflowError(f"There is no folder {text}. A model from the Hugging Face hub is written hf:{text}.")
        return cls(folder.resolve().name, value_digest(folder_digests(folder)), folder)

    def reader(self, abstain: bool = False) -> Reader:
        """`abstain` is for a Hugging Face reader. A bundle knows for itself."""
        from spanflow.qa_model.bundle import INT8
        from spanflow.qa_model.reader import Reader

        device = Workspace().device

        def as_served(folder: Path) -> Reader:
            return Reader.load(folder, "cpu" if (folder / INT8).exists() else device)

        if isinstance(self.source, str):
            return Reader.from_hugging_face(self.source, device, abstain)
        if isinstance(self.source, Path):
            return as_served(self.source)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            folder = self.source.download(registry.BUNDLE, Path(scratch))
            if value_digest(folder_digests(folder)) != self.digest:
                raise SpanflowError(f"The files of {self.label} are not those that were registered: restore them.")
            return as_served(folder)


def load(model: str | int | Path = "champion", name: str = DEFAULT_NAME) -> Reader:
    return Model.named(model, name).reader()
