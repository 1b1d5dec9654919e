"""What the registry needs to know of a model in the making, whether it is trained or combined."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache import local as cache
from spanflow.tasks.cache.keys import READER_LIBRARIES, SUBWORD_LIBRARIES, WORD_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.versions import Version
from spanflow.tasks.worker.cached_model import CachedModel


class ModelSpec(BaseModel):
    name: str
    preset: str
    settings: Settings
    corpus: StageOutput
    recipe: CacheKey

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


# An order for one training: all that a worker needs to carry it out, as JSON.


class TrainSpec(ModelSpec):
    tokens: StageOutput
    windows: StageOutput
    start: CachedModel | None = None
    teacher: CachedModel | None = None
    bar: tuple[float, ...] = ()  # for a trial of a sweep, the validation F1 that it must have reached at each rung

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Keyed by the code and libraries of this machine."""
        return cls(recipe=cls.model_construct(**fields)._recipe_here(), **fields)

    def _recipe_here(self) -> CacheKey:
        """The test set is not in the key, nor are the paths of encoders, vectors or models: their content is."""
        inputs = {
            "tokens": self.tokens.digest(),
            "windows": self.windows.digest(),
            "validation": self.corpus.digest("validation/"),
            "seen": self.corpus.digest("seen"),
            "revision": self.tokens.recipe.inputs.get("revision"),
            "start": self.start and self.start.digest,
            "teacher": self.teacher and self.lessons.key,
            "bar": list(self.bar),
        }
        transformer = self.settings.model.architecture == "transformer"
        libraries = [*SUBWORD_LIBRARIES, "onnxruntime"] if transformer else WORD_LIBRARIES
        shaping = (
            self.settings.model.cache_key_fields(warm_start=bool(self.start)) | self.settings.train.cache_key_fields()
        )
        used = {name: value for name, value in shaping.items() if name not in ("encoder", "vectors")}
        return CacheKey.of("train", "spanflow.qa_model.training.train", libraries, inputs, used)

    @property
    def lessons(self) -> CacheKey:
        assert self.teacher
        inputs = {"teacher": self.teacher.digest, "questions": self.corpus.digest("train/")}
        return CacheKey.of("teach", "spanflow.qa_model.training.distillation", READER_LIBRARIES, inputs, {})

    @property
    def checkpoint(self) -> Path:
        return cache.folder_of(cache.CHECKPOINTS, self.key) / "checkpoint.pt"

    @property
    def made_from(self) -> str:
        """A digest of the data and the settings, whichever model they were applied to."""
        settings, data = self.settings, [self.corpus.digest(side) for side in ("train/", "validation/")]
        used = [
            settings.filter.model_dump(),
            settings.model.cache_key_fields(warm_start=True),
            settings.train.cache_key_fields(),
        ]
        return value_digest([data, used, self.teacher and self.teacher.digest])

    def registered(self) -> Version | None:
        """The version that this order has made before, or its start if that has already learnt all that it would."""
        start = self.start.version if self.start and not self.bar else None  # a trial has been trained regardless
        if start and start.name == self.name and start.tags.get("made_from") == self.made_from:
            return start
        return super().registered()

    def gather(self) -> None:
        """Bring the inputs to this machine, and make sure that its code is what the key names."""
        self.recipe.require_same(self._recipe_here())
        encoder, revision = self.settings.model.encoder, self.recipe.inputs["revision"]
        if revision and Path(encoder).is_dir() and revision_of(encoder) != revision:
            raise SpanflowError(f"The folder {encoder} on this worker is not the one that the data was prepared with.")
        parents = [each.output for each in (self.start, self.teacher) if each]
        for wanted in (self.corpus, self.tokens, self.windows, *parents):
            cache.fetch(wanted.recipe, wanted.files)

    def counts(self) -> dict[str, Any]:
        return super().counts() | self.windows.facts

    def histograms(self) -> Path:
        return self.windows.path / "histograms.json"

    def tags(self) -> dict[str, Any]:
        return super().tags() | {"made_from": self.made_from} | ({"start": self.start.digest} if self.start else {})

    def described(self) -> dict[str, Any]:
        settings, revision = self.settings, self.recipe.inputs["revision"]
        return super().described() | {
            "from": self.start and self.start.label,
            "teacher": self.teacher and self.teacher.label,
            "filter": settings.filter.model_dump(),
            "model": settings.model.cache_key_fields(warm_start=bool(self.start))
            | ({"revision": revision} if revision else {}),
            "train": settings.train.cache_key_fields(),
        }
