"""Specs: the full description of a model to be made. A spec gives the model's cache key, and what MLflow shows."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache.keys import READER_LIBRARIES, SUBWORD_LIBRARIES, WORD_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import CHECKPOINTS, StageOutput, cache_folder
from spanflow.tasks.cache.outputs import Corpus, TokenizedCorpus, TrainingWindows
from spanflow.tasks.registry.lineage import lineage_tags
from spanflow.tasks.registry.versions import Version, version_with_key
from spanflow.tasks.worker.cached_model import CachedModel

_FILE_PARAMS = {"data": "files", "test": "test_files", "mix": "mixed_in_files"}  # input of ingest -> MLflow param


class ModelSpec(BaseModel):
    """What the registry needs to know of any model, whether it is trained or is an ensemble."""

    name: str  # in the registry
    preset: str  # or, for a model that comes from outside the registry, its start
    settings: Settings
    corpus: Corpus

    @property
    @abstractmethod
    def key(self) -> CacheKey:
        """The model's cache key, with the code and libraries of this machine."""

    def registered_version(self) -> Version | None:
        """The version that was made from this spec before, if there is one."""
        return version_with_key(self.name, self.key.digest)

    def counts(self) -> dict[str, int]:
        return self.corpus.metadata

    def histograms(self) -> dict[str, Any]:
        return {}

    def tags(self) -> dict[str, Any]:
        """The tags of its version in MLflow."""
        return {
            "key": self.key.digest,
            "test": self.corpus.test_set.digest,
            "preset": self.preset,
            "train_questions": self.corpus.train_questions,
            "own_train_questions": self.corpus.metadata["own_train_questions"],
            **lineage_tags(self.corpus.key),
        }

    def param_sections(self) -> dict[str, Any]:
        """Its MLflow params, where a dictionary is a section of them."""
        data: dict[str, Any] = {}
        for role, param in _FILE_PARAMS.items():
            names = self.corpus.key.inputs[role]["names"]
            if names:
                data[param] = names
        data["digest"] = self.corpus.digest("train/")
        data |= self.corpus.metadata
        return {"preset": self.preset, "ingest": self.settings.ingest.model_dump(), "data": data}

    def params(self) -> dict[str, str]:
        """Its MLflow params, with names such as "train.epochs"."""
        params: dict[str, str] = {}
        for name, value in self.param_sections().items():
            if isinstance(value, dict):
                params |= {f"{name}.{field}": str(field_value) for field, field_value in value.items()}
            elif value is not None:
                params[name] = str(value)
        return params


class TrainSpec(ModelSpec):
    """All that a worker needs for one training. It names its inputs by their cache keys, so it works on any host."""

    tokens: TokenizedCorpus
    windows: TrainingWindows
    init_from: CachedModel | None = None  # the model of a warm start
    start_reason: str | None = None  # why that model was chosen, if the user named none
    teacher: CachedModel | None = None  # for distillation
    prune_thresholds: tuple[float, ...] = ()  # for a trial of a sweep, the validation F1 to reach at each rung

    @property
    def key(self) -> CacheKey:
        """The test set is not in the key. Encoders, vectors and models are in it by content, and not by path."""
        model = self.settings.model
        settings = model.cache_key_fields(warm_start=bool(self.init_from)) | self.settings.train.cache_key_fields()
        settings.pop("encoder", None)
        settings.pop("vectors", None)
        if self.init_from:  # these change how it reads, and how many learnt labels it sees again
            settings |= {"filter": self.settings.filter.model_dump(), "mix": self.settings.ingest.mix}
        return CacheKey.for_code(
            "train",
            module="spanflow.qa_model.training.train",
            libraries=[*SUBWORD_LIBRARIES, "onnxruntime"] if model.architecture == "transformer" else WORD_LIBRARIES,
            inputs={
                "tokens": self.tokens.digest(),
                "windows": self.windows.digest(),
                "validation": self.corpus.digest("validation/"),
                "seen": self.corpus.digest("seen"),
                "revision": self.tokens.revision,
                "start": self.init_from.digest if self.init_from else None,
                "teacher": self.soft_targets_key.digest if self.teacher else None,
                "prune_thresholds": list(self.prune_thresholds),
            },
            settings=settings,
        )

    @property
    def soft_targets_key(self) -> CacheKey:
        """The cache key of the teacher's logits for the training questions."""
        assert self.teacher
        return CacheKey.for_code(
            "teach",
            module="spanflow.qa_model.training.distillation",
            libraries=READER_LIBRARIES,
            inputs={"teacher": self.teacher.digest, "questions": self.corpus.digest("train/")},
        )

    @property
    def checkpoint_file(self) -> Path:
        return cache_folder(CHECKPOINTS, self.key.digest) / "checkpoint.pt"

    @property
    def is_sweep_trial(self) -> bool:
        return bool(self.prune_thresholds)

    @property
    def made_from(self) -> str:
        """A digest of the data and the settings alone, whichever model the training started from."""
        data = [self.corpus.digest("train/"), self.corpus.digest("validation/")]
        settings = [
            self.settings.filter.model_dump(),
            self.settings.model.cache_key_fields(warm_start=True),
            self.settings.train.cache_key_fields(),
        ]
        return value_digest([data, settings, self.teacher.digest if self.teacher else None])

    def registered_version(self) -> Version | None:
        """The version already trained from this spec, or the `--from` version if it used the same data and settings.

        Without the second, a schedule that starts from the champion would train on the same labels every week.
        """
        parent = self.init_from.version if self.init_from else None
        same_training = parent and parent.name == self.name and parent.tags.get("made_from") == self.made_from
        if same_training and not self.is_sweep_trial:  # a sweep's winner has been trained regardless
            return parent
        return super().registered_version()

    def counts(self) -> dict[str, int]:
        return super().counts() | self.windows.metadata

    def histograms(self) -> dict[str, Any]:
        return self.windows.histograms()

    def tags(self) -> dict[str, Any]:
        tags = super().tags() | {"made_from": self.made_from}
        if self.init_from:
            tags["start"] = self.init_from.digest
        if self.start_reason:
            tags["start_chosen"] = self.start_reason
        return tags

    def param_sections(self) -> dict[str, Any]:
        model = self.settings.model.cache_key_fields(warm_start=bool(self.init_from))
        if self.tokens.revision:
            model["revision"] = self.tokens.revision
        return super().param_sections() | {
            "from": self.init_from.label if self.init_from else None,
            "teacher": self.teacher.label if self.teacher else None,
            "filter": self.settings.filter.model_dump(),
            "model": model,
            "train": self.settings.train.cache_key_fields(),
        }

    def to_json(self) -> dict[str, Any]:
        """The spec as it is sent to another worker, with the key that it has here."""
        return {"spec": self.model_dump(mode="json"), "key": self.key.model_dump(mode="json")}

    @classmethod
    def from_json(cls, sent: dict[str, Any]) -> Self:
        """A spec that another worker sent. It is refused if this worker's code or libraries would give another key."""
        spec = cls.model_validate(sent["spec"])
        CacheKey.model_validate(sent["key"]).require_same(spec.key)
        return spec

    def fetch_inputs(self) -> None:
        """Bring the prepared data and any parent models into this machine's cache."""
        encoder = self.settings.model.encoder
        if self.tokens.revision and Path(encoder).is_dir() and revision_of(encoder) != self.tokens.revision:
            raise SpanflowError(f"The folder {encoder} on this worker is not the one that the data was prepared with.")
        outputs: list[StageOutput[Any]] = [self.corpus, self.tokens, self.windows]
        outputs += [model.output for model in (self.init_from, self.teacher) if model]
        for output in outputs:
            StageOutput.fetch(output.key, output.files)
