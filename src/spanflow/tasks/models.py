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
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.tasks import registry
from spanflow.tasks.registry import Version
from spanflow.tasks.workspace import Workspace

if TYPE_CHECKING:
    from spanflow.qa_model.reader import Reader


def names_a_version(text: str, within: Path) -> bool:
    """A number or an alias. Any but the two usual aliases gives way to a folder of that name."""
    usual = text.isdecimal() or text in ("champion", "challenger")
    return usual or bool(re.fullmatch(r"[\w-]+", text) and not (within / text).is_dir())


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
                from spanflow.qa_model.adopting import adopt

                adopt(self.source, folder := Path(scratch))
            else:
                folder = self.source.download(registry.BUNDLE, Path(scratch))
                if value_digest(folder_digests(folder)) != self.digest:
                    raise SpanflowError(f"The files of {self.label} are not those that were registered: restore them.")
            yield folder

    def reader(self, abstain: bool = False) -> Reader:
        """`abstain` is for a Hugging Face reader. A bundle knows for itself."""
        from spanflow.qa_model.reader import Reader

        if isinstance(self.source, str):
            return Reader.from_hugging_face(self.source, Workspace().device, abstain)
        with self.bundle() as folder:
            return Reader.load(folder, Workspace().device, full=False)


def load(model: str | int | Path = "champion", name: str = DEFAULT_NAME, abstain: bool = False) -> Reader:
    return Model.named(model, name).reader(abstain)
