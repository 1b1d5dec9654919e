"""An order for one training: all that a worker needs to carry it out, as JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.settings import Settings
from spanflow.tasks import cache, registry
from spanflow.tasks.cache import Output
from spanflow.tasks.keys import Recipe
from spanflow.tasks.prune import CHECKPOINTS
from spanflow.tasks.registry import Version
from spanflow.tasks.start import Start


class Order(BaseModel):
    name: str
    preset: str
    settings: Settings
    corpus: Output
    tokens: Output
    windows: Output
    start: Start | None
    recipe: Recipe

    @classmethod
    def of(
        cls, name: str, preset: str, settings: Settings, prepared: tuple[Output, Output, Output], start: Start | None
    ) -> Self:
        """The test set is not in the key, and neither are the encoder's and the vectors' paths: their content is."""
        corpus, tokens, windows = prepared
        inputs = {
            "tokens": tokens.digest(),
            "windows": windows.digest(),
            "validation": corpus.digest("validation/"),
            "seen": corpus.digest("seen"),
            "revision": tokens.recipe.inputs.get("revision"),
            "start": start and start.digest,
        }
        transformer = settings.model.architecture == "transformer"
        libraries = ["tokenizers", "transformers", "onnxruntime"] if transformer else ["nltk"]
        shaping = settings.model.shaping(adapting=bool(start)) | settings.train.shaping()
        used = {name: value for name, value in shaping.items() if name not in ("encoder", "vectors")}
        recipe = Recipe.of("train", "spanflow.qa_model.training.job", libraries, inputs, used)
        stages = {"corpus": corpus, "tokens": tokens, "windows": windows}
        return cls(name=name, preset=preset, settings=settings, start=start, recipe=recipe, **stages)

    @property
    def made_from(self) -> str:
        """A digest of the data and the settings, whichever model they were applied to."""
        settings, data = self.settings, [self.corpus.digest(side) for side in ("train/", "validation/")]
        return value_digest(
            [data, settings.filter.model_dump(), settings.model.shaping(True), settings.train.shaping()]
        )

    def registered(self) -> Version | None:
        """The version that this order has made before, or its start if that has already learnt all that it would."""
        start = self.start and self.start.version
        if start and start.name == self.name and start.tags.get("spanflow.made_from") == self.made_from:
            return start
        return registry.with_key(self.name, self.key)

    @property
    def key(self) -> str:
        return self.recipe.key

    @property
    def checkpoint(self) -> Path:
        return cache.folder_of(CHECKPOINTS, self.key) / "checkpoint.pt"

    def gather(self) -> None:
        """Bring the inputs to this machine, and make sure that its code is what the key names."""
        prepared = self.corpus, self.tokens, self.windows
        here = self.of(self.name, self.preset, self.settings, prepared, self.start)
        if differences := here.recipe.differences(self.recipe):
            raise SpanflowError(
                f"This worker differs from the one that prepared the data, in {', '.join(differences)}. "
                "Install the same spanflow and libraries on both."
            )
        encoder, revision = self.settings.model.encoder, self.recipe.inputs["revision"]
        if revision and Path(encoder).is_dir() and revision_of(encoder) != revision:
            raise SpanflowError(f"The folder {encoder} on this worker is not the one that the data was prepared with.")
        for wanted in (*prepared, *([self.start.output] if self.start else [])):
            found = cache.find(wanted.recipe)
            if not found or found.files != wanted.files:
                raise SpanflowError(
                    f"This worker cannot find the output of {wanted.recipe.stage}. "
                    "Give all workers the same SPANFLOW_HOME or the same SPANFLOW_STORE."
                )

    def params(self) -> dict[str, str]:
        """What MLflow shows of it."""
        start, revision = self.start, self.recipe.inputs["revision"]
        sections = {
            **self.settings.model_dump(include={"ingest", "filter"}),
            "model": self.settings.model.shaping(adapting=bool(start)) | ({"revision": revision} if revision else {}),
            "train": self.settings.train.shaping(),
            "data": {
                **{
                    param: ", ".join(name for name, _ in files)[:1000]
                    for param, role in (("files", "data"), ("test_files", "test"), ("mixed_in_files", "mix"))
                    if (files := self.corpus.recipe.inputs[role])
                },
                "digest": self.corpus.digest("train/"),
                **self.corpus.facts,
            },
        }
        dotted = {f"{stage}.{name}": str(value) for stage, each in sections.items() for name, value in each.items()}
        return {"preset": self.preset, **({"from": start.label} if start else {}), **dotted}
