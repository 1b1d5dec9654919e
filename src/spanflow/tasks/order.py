"""An order for one training: all that a worker needs to carry it out, as JSON."""

from pathlib import Path
from typing import Any, Self

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.tasks import cache
from spanflow.tasks.cache import Output
from spanflow.tasks.keys import READER_LIBRARIES, SUBWORD_LIBRARIES, WORD_LIBRARIES, Recipe
from spanflow.tasks.parent import Parent
from spanflow.tasks.plan import Plan
from spanflow.tasks.registry import Version


class Order(Plan):
    tokens: Output
    windows: Output
    start: Parent | None = None
    teacher: Parent | None = None
    bar: tuple[float, ...] = ()  # for a trial of a sweep, the validation F1 that it must have reached at each rung

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """Keyed by the code and libraries of this machine."""
        return cls(recipe=cls.model_construct(**fields)._recipe_here(), **fields)

    def _recipe_here(self) -> Recipe:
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
        shaping = self.settings.model.shaping(adapting=bool(self.start)) | self.settings.train.shaping()
        used = {name: value for name, value in shaping.items() if name not in ("encoder", "vectors")}
        return Recipe.of("train", "spanflow.qa_model.training.job", libraries, inputs, used)

    @property
    def lessons(self) -> Recipe:
        assert self.teacher
        inputs = {"teacher": self.teacher.digest, "questions": self.corpus.digest("train/")}
        return Recipe.of("teach", "spanflow.qa_model.training.teaching", READER_LIBRARIES, inputs, {})

    @property
    def checkpoint(self) -> Path:
        return cache.folder_of(cache.CHECKPOINTS, self.key) / "checkpoint.pt"

    @property
    def made_from(self) -> str:
        """A digest of the data and the settings, whichever model they were applied to."""
        settings, data = self.settings, [self.corpus.digest(side) for side in ("train/", "validation/")]
        used = [settings.filter.model_dump(), settings.model.shaping(adapting=True), settings.train.shaping()]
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
            "model": settings.model.shaping(adapting=bool(self.start)) | ({"revision": revision} if revision else {}),
            "train": settings.train.shaping(),
        }
