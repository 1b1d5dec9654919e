"""A trained model copied into the cache, for any worker to get: a warm start, a teacher or a member of an ensemble."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from spanflow.qa_model.bundle import ENSEMBLE, BundleMetadata, tokenizer_files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.presets import PRESETS
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version


@dataclass(frozen=True)
class BundleInfo:
    """What preparing data for a model needs to know of it, noted once so that a rerun never loads it."""

    architecture: str
    tokenizer: list[str]  # the names of its files
    longest_input: int | None


class CachedModel(BaseModel):
    """A model's bundle in the cache, and where it came from."""

    label: str
    digest: str
    output: StageOutput[BundleInfo]
    version: Version | None  # if it is from the registry

    @classmethod
    def copy_of(cls, model: ModelRef) -> Self:
        inputs = {"digest": model.digest}
        if isinstance(model.source, str):  # a Hugging Face reader is converted, so the code that does it counts
            module = "spanflow.qa_model.inference.hf_import"
            key = CacheKey.for_code("model", module=module, libraries=["transformers"], inputs=inputs)
        else:
            key = CacheKey(stage="model", inputs=inputs)
        output = StageOutput[BundleInfo].get_or_build(key, lambda out: _copy_bundle(model, out))
        return cls(label=model.label, digest=model.digest, output=output, version=model.version)

    @property
    def bundle(self) -> Path:
        return self.output.path / "bundle"

    @property
    def original(self) -> ModelRef:
        """The model as any other command would name it, so that they share its cached answers."""
        if self.version:
            return ModelRef.from_version(self.version)
        if self.digest.startswith("hf:"):
            return ModelRef(self.label, self.digest, source=self.label.removeprefix("hf:"))
        return ModelRef(self.label, self.digest, source=self.bundle)

    @property
    def architecture(self) -> str:
        return self.output.metadata.architecture

    @property
    def preset(self) -> str:
        """The preset that it was trained with, or failing that the usual one for its architecture."""
        if self.architecture == ENSEMBLE:
            raise SpanflowError(
                f"{self.label} is an ensemble, which cannot be trained. It can teach: see train.teacher."
            )
        if self.version and self.version.tags.get("preset") in PRESETS:
            return self.version.tags["preset"]
        return "fast" if self.architecture == "transformer" else self.architecture

    @property
    def tokenizer_digest(self) -> str:
        """Training leaves this as it is, so a warm start from a newer version does not tokenize again."""
        info = self.output.metadata
        file_digests = [self.output.files[f"bundle/{name}"] for name in info.tokenizer]
        return value_digest([file_digests, info.longest_input])


def _copy_bundle(model: ModelRef, out: Path) -> BundleInfo:
    from spanflow.qa_model.data.tokenization.subword import longest_input

    with model.bundle() as bundle:
        architecture = BundleMetadata.load(bundle).architecture
        shutil.copytree(bundle, out / "bundle")
        return BundleInfo(
            architecture=architecture,
            tokenizer=tokenizer_files(bundle),
            longest_input=longest_input(str(bundle), None) if architecture == "transformer" else None,
        )
