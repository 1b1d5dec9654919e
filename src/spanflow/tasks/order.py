"""An order for one training: all that a worker needs to carry it out, as JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.settings import Settings
from spanflow.tasks import cache
from spanflow.tasks.cache import Output
from spanflow.tasks.keys import Recipe
from spanflow.tasks.prune import CHECKPOINTS


class Order(BaseModel):
    name: str
    preset: str
    settings: Settings
    corpus: Output
    tokens: Output
    windows: Output
    recipe: Recipe

    @classmethod
    def of(cls, name: str, preset: str, settings: Settings, corpus: Output, tokens: Output, windows: Output) -> Self:
        """The test set is not in the key, and neither are the encoder's and the vectors' paths: their content is."""
        inputs = {
            "tokens": tokens.digest(),
            "windows": windows.digest(),
            "validation": corpus.digest("validation/"),
            "seen": corpus.digest("seen"),
            "revision": tokens.recipe.inputs.get("revision"),
        }
        paths = {"encoder", "vectors", "dimensions"}
        unused, libraries = paths | {"int8"}, ["nltk"]
        if settings.model.architecture == "transformer":
            unused, libraries = paths | {"hidden"}, ["tokenizers", "transformers", "onnxruntime"]
        used = settings.model.model_dump(exclude=unused) | settings.train.shaping()
        recipe = Recipe.of("train", "spanflow.qa_model.training.job", libraries, inputs, used)
        return cls(
            name=name, preset=preset, settings=settings, corpus=corpus, tokens=tokens, windows=windows, recipe=recipe
        )

    @property
    def key(self) -> str:
        return self.recipe.key

    @property
    def checkpoint(self) -> Path:
        return cache.folder_of(CHECKPOINTS, self.key) / "checkpoint.pt"

    def gather(self) -> None:
        """Bring the inputs to this machine, and make sure that its code is what the key names."""
        here = self.of(self.name, self.preset, self.settings, self.corpus, self.tokens, self.windows)
        if differences := here.recipe.differences(self.recipe):
            raise SpanflowError(
                f"This worker differs from the one that prepared the data, in {', '.join(differences)}. "
                "Install the same spanflow and libraries on both."
            )
        encoder, revision = self.settings.model.encoder, self.recipe.inputs["revision"]
        if revision and Path(encoder).is_dir() and revision_of(encoder) != revision:
            raise SpanflowError(f"The folder {encoder} on this worker is not the one that the data was prepared with.")
        for wanted in (self.corpus, self.tokens, self.windows):
            found = cache.find(wanted.recipe)
            if not found or found.files != wanted.files:
                raise SpanflowError(
                    f"This worker cannot find the output of {wanted.recipe.stage}. "
                    "Give all workers the same SPANFLOW_HOME or the same SPANFLOW_STORE."
                )

    def params(self) -> dict[str, str]:
        """What MLflow shows of it."""
        model, revision = self.settings.model, self.recipe.inputs["revision"]
        unused = {"vectors", "dimensions", "hidden"} if revision else {"encoder", "dimensions", "int8"}
        sections = {
            **self.settings.model_dump(include={"ingest", "filter"}),
            "model": model.model_dump(exclude=unused) | ({"revision": revision} if revision else {}),
            "train": self.settings.train.shaping(),
            "data": {
                "files": ", ".join(name for name, _ in self.corpus.recipe.inputs["data"])[:1000],
                "digest": self.corpus.digest("train/"),
                **self.corpus.facts,
            },
        }
        dotted = {f"{stage}.{name}": str(value) for stage, each in sections.items() for name, value in each.items()}
        return {"preset": self.preset, **dotted}
