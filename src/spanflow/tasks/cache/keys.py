"""Cache keys. A key holds everything that can change a stage's output, and nothing else."""

from functools import cache
from importlib.metadata import version
from typing import Any, Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.tasks.cache.code_hash import code_digests

# The libraries whose versions go into keys: for each kind of tokenizer, and for answering with any model.
SUBWORD_LIBRARIES = ["tokenizers", "transformers"]
WORD_LIBRARIES = ["nltk"]
READER_LIBRARIES = [*SUBWORD_LIBRARIES, *WORD_LIBRARIES, "onnxruntime"]

_PART_LABELS = {"inputs": "input", "settings": "setting", "code": "code in", "libraries": "version of"}
_MAX_DIFFERENCES_NAMED = 8
_installed_version = cache(version)


class CacheKey(BaseModel):
    """What one run of a stage depends on. It is kept whole, so that a cache miss can say what has changed."""

    stage: str
    inputs: dict[str, Any]  # digests of content, never paths
    settings: dict[str, Any] = {}
    code: dict[str, str] = {}  # module name -> digest
    libraries: dict[str, str] = {}  # package name -> version

    @classmethod
    def for_code(
        cls,
        stage: str,
        *,
        module: str,
        libraries: list[str],
        inputs: dict[str, Any],
        settings: dict[str, Any] | None = None,
    ) -> Self:
        """The key of a stage whose work is done by `module`, with the code and libraries installed here."""
        return cls(
            stage=stage,
            inputs=inputs,
            settings=settings or {},
            code=code_digests(module),
            libraries={name: _installed_version(name) for name in libraries},
        )

    @property
    def digest(self) -> str:
        """The key as one string, which names its folder in the cache."""
        return value_digest(self.model_dump(mode="json"))

    def differences(self, other: Self) -> list[str]:
        """What differs between two keys, in words such as "setting epochs"."""
        mine = self.model_dump(mode="json")
        theirs = other.model_dump(mode="json")
        found = []
        for part, label in _PART_LABELS.items():
            for name in sorted(mine[part] | theirs[part]):
                if mine[part].get(name) != theirs[part].get(name):
                    found.append(f"{label} {name}")
        return found

    def require_same(self, local: Self) -> None:
        """Check a key that another worker sent against the `local` one that this worker has for the same work."""
        differences = local.differences(self)
        if differences:
            raise SpanflowError(
                f"This worker differs from the one that prepared the data, in {summarize(differences)}. "
                "Install the same spanflow and libraries on both."
            )


def summarize(differences: list[str]) -> str:
    """A list of differences that fits a log line, even after an upgrade has changed every module."""
    named = ", ".join(differences[:_MAX_DIFFERENCES_NAMED])
    unnamed = len(differences) - _MAX_DIFFERENCES_NAMED
    return f"{named} and {unnamed} more" if unnamed > 0 else named
