"""What the registry needs to know of a model in the making, whether it is trained or combined."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from spanflow.qa_model.settings import Settings
from spanflow.tasks import registry
from spanflow.tasks.cache import Output
from spanflow.tasks.keys import Recipe
from spanflow.tasks.registry import Version


class Plan(BaseModel):
    name: str
    preset: str
    settings: Settings
    corpus: Output
    recipe: Recipe

    @property
    def key(self) -> str:
        return self.recipe.key

    def registered(self) -> Version | None:
        return registry.with_key(self.name, self.key)

    def counts(self) -> dict[str, Any]:
        return self.corpus.facts

    def histograms(self) -> Path | None:
        return None

    def tags(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "test": self.corpus.digest("test/"),
            "preset": self.preset,
            "train_questions": self.corpus.facts["train_questions"],
        }

    def described(self) -> dict[str, Any]:
        """Its parameters, of which a dictionary is a section."""
        files = {
            param: names
            for param, role in (("files", "data"), ("test_files", "test"), ("mixed_in_files", "mix"))
            if (names := self.corpus.recipe.inputs[role]["names"])
        }
        data = {**files, "digest": self.corpus.digest("train/"), **self.corpus.facts}
        return {"preset": self.preset, "ingest": self.settings.ingest.model_dump(), "data": data}

    def params(self) -> dict[str, str]:
        """What MLflow shows of it."""
        params: dict[str, Any] = {}
        for name, value in self.described().items():
            params |= (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
        return {name: str(value) for name, value in params.items() if value is not None or "." in name}
