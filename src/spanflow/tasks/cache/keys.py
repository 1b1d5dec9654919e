"""A stage's key: everything that can change its output, and nothing else."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

import spanflow
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest

# The libraries that shape a stage's output, by the kind of tokenizer, and for answering with any model.
SUBWORD_LIBRARIES, WORD_LIBRARIES = ["tokenizers", "transformers"], ["nltk"]
READER_LIBRARIES = [*SUBWORD_LIBRARIES, *WORD_LIBRARIES, "onnxruntime"]
_ROOT = Path(spanflow.__file__).parent.parent


def _source_file(module: str) -> Path | None:
    stem = _ROOT.joinpath(*module.split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def _imports(nodes: list[Any]) -> Iterator[str]:
    """What these statements import when they run, at any depth."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if _source_file(name) else str(node.module) for name in names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from _imports([child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)])


@cache
def _read(module: str) -> tuple[str, list[str]]:
    path = _source_file(module)
    assert path, module
    text = path.read_text(encoding="utf-8")
    return value_digest(text), [name for name in _imports(ast.parse(text).body) if name.startswith("spanflow.")]


def code_digests(module: str) -> dict[str, str]:
    """The module and all of spanflow that it imports, found by reading and not by importing."""
    digests, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _read(name)
            waiting += imported
    return digests


class CacheKey(BaseModel):
    stage: str
    inputs: dict[str, Any]
    settings: dict[str, Any] = {}
    code: dict[str, str] = {}
    libraries: dict[str, str] = {}

    @classmethod
    def of(
        cls, stage: str, module: str, libraries: list[str], inputs: dict[str, Any], settings: dict[str, Any]
    ) -> Self:
        versions = {name: version(name) for name in libraries}
        return cls(stage=stage, inputs=inputs, settings=settings, code=code_digests(module), libraries=versions)

    @property
    def key(self) -> str:
        return value_digest(self.model_dump(mode="json"))

    def differences(self, other: Self) -> list[str]:
        mine, theirs = self.model_dump(mode="json"), other.model_dump(mode="json")
        kinds = {"inputs": "input", "settings": "setting", "code": "code in", "libraries": "version of"}
        return [
            f"{kind} {name}"
            for part, kind in kinds.items()
            for name in sorted(mine[part] | theirs[part])
            if mine[part].get(name) != theirs[part].get(name)
        ]

    def require_same(self, here: Self) -> None:
        """For a recipe from another worker, given the one that this worker would write for the same work."""
        if differences := here.differences(self):
            raise SpanflowError(
                f"This worker differs from the one that prepared the data, in {', '.join(differences)}. "
                "Install the same spanflow and libraries on both."
            )
