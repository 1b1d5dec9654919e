"""A trained model that a run starts from, learns from or combines, kept in the cache for any worker."""

import shutil
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from spanflow.qa_model.bundle import ENSEMBLE, BundleMetadata, tokenizer_files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version


class CachedModel(BaseModel):
    label: str
    digest: str
    output: StageOutput
    version: Version | None

    @classmethod
    def of(cls, model: ModelRef) -> Self:
        def build(out: Path) -> dict[str, Any]:
            from spanflow.qa_model.data.tokenization.subword import longest_input

            with model.bundle() as bundle:
                architecture = BundleMetadata.load(bundle).architecture
                shutil.copytree(bundle, out / "bundle")
                room = longest_input(str(bundle), None) if architecture == "transformer" else None
                return {"architecture": architecture, "tokenizer": tokenizer_files(bundle), "longest_input": room}

        recipe = CacheKey(stage="model", inputs={"digest": model.digest})
        if isinstance(model.source, str):
            recipe = CacheKey.of("model", "spanflow.qa_model.inference.hf_import", ["transformers"], recipe.inputs, {})
        output = cached(recipe, build)
        version = model.source if isinstance(model.source, Version) else None
        return cls(label=model.label, digest=model.digest, output=output, version=version)

    @property
    def bundle(self) -> Path:
        return self.output.path / "bundle"

    @property
    def architecture(self) -> str:
        return self.output.facts["architecture"]

    @property
    def preset(self) -> str:
        """The one that it was trained with, or failing that its architecture's."""
        if self.architecture == ENSEMBLE:
            raise SpanflowError(
                f"{self.label} is an ensemble, which cannot be trained. It can teach: see train.teacher."
            )
        usual = "fast" if self.architecture == "transformer" else self.architecture
        return self.version.tags.get("preset", usual) if self.version else usual

    @property
    def tokenizer(self) -> str:
        """A digest that training leaves as it is, so that going on from a newer version tokenizes nothing again."""
        files = [self.output.files[f"bundle/{name}"] for name in self.output.facts["tokenizer"]]
        return value_digest([files, self.output.facts["longest_input"]])
