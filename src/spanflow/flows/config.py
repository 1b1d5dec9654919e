"""What the user asked a run to do, from a config file, options and settings."""

import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from spanflow import DEFAULT_NAME
from spanflow.data.sources import is_path, own_test_set
from spanflow.qa_model import starts
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides, flatten, resolve_settings
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache.outputs import Corpus, TokenizedCorpus, TrainingWindows
from spanflow.tasks.registry.model_ref import ModelRef, is_number_or_alias
from spanflow.tasks.registry.tracking import check_name
from spanflow.tasks.worker.cached_model import CachedModel
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)

Sources = str | list[str]
# A config as a file or a Prefect parameter holds it: the options below, and settings such as {"train.epochs": 3}.
Config = dict[str, Any]
SOURCE_OPTIONS = ("data", "eval", "mix")
_OPTIONS = (*SOURCE_OPTIONS, "model", "from", "name")
NAMES_A_START = {"from", "model.encoder", "model.architecture"}
_READERS_OF_PRESET = {None: starts.STANDARD, "accurate": starts.LARGE}  # any other preset means its own encoder


@dataclass(frozen=True)
class RunConfig:
    """A config once it has been checked, with its defaults filled in."""

    data: list[str]
    eval: list[str]
    mix: list[str]
    preset: str
    name: str
    settings: Settings
    readers: starts.Readers | None = None  # to start from on small data, if the config leaves the start open
    init_from: CachedModel | None = None
    start_reason: str | None = None  # if `init_from` was chosen for the user
    teacher: CachedModel | None = None

    @classmethod
    def parse(cls, config: Config) -> Self:
        """Check the config, without fetching the models that it names. `resolve` does both."""
        data = as_list(config.get("data", "squad"))
        test = as_list(config.get("eval")) or own_test_set(data)
        if not data:
            raise SpanflowError("The config's `data` names no source.")
        preset = str(config.get("model", "fast"))
        overrides = {name: value for name, value in config.items() if name not in _OPTIONS}
        settings = resolve_settings(preset, overrides)
        if settings.train.max_steps == 0 and config.get("from") is None:
            raise SpanflowError("train.max_steps can be 0 only with --from, which names a model that is trained.")
        name = check_name(str(config.get("name", DEFAULT_NAME)))
        readers = None
        if not NAMES_A_START & config.keys():
            readers = _READERS_OF_PRESET.get(preset if "model" in config else None)
        mix = as_list(config.get("mix"))
        return cls(data=data, eval=test, mix=mix, preset=preset, name=name, settings=settings, readers=readers)

    @classmethod
    def resolve(cls, config: Config) -> Self:
        """Check the config, and copy into the cache the model to start from and the teacher."""
        run = cls.parse(config)
        init_from = _cached_model(config.get("from"), run.name)
        teacher = _cached_model(run.settings.train.teacher, run.name)
        if init_from:
            run = cls._parse_warm_start(config, init_from)
        return replace(run, init_from=init_from, teacher=teacher)

    @classmethod
    def _parse_warm_start(cls, config: Config, parent: CachedModel) -> Self:
        """A warm start takes its parent's preset unless one is named, and cannot change its parent's shape."""
        inherited = {"model": parent.preset, "model.architecture": parent.architecture}
        run = cls.parse(config if "model" in config else inherited | config)
        architecture = run.settings.model.architecture
        if architecture != parent.architecture:
            raise SpanflowError(
                f"The architecture of {parent.label} is {parent.architecture}, not {architecture}: see --model."
            )
        fixed_by_parent = {f"model.{name}" for name in run.settings.model.unused(warm_start=True)}
        ignored = sorted(fixed_by_parent & config.keys())
        if ignored:
            log.warning("%s keeps its own %s.", parent.label, ", ".join(ignored))
        return run

    def with_start_for(self, corpus: Corpus) -> Self:
        """If the start is open, choose it to suit the data, and copy it into the cache."""
        if not self.readers:
            return self
        start = starts.choose_start(corpus.path / "train", corpus.train_questions, self.readers)
        log.info("Starting from %s, as %s.", start.reader or self.settings.model.encoder, start.reason)
        if not start.reader:
            return self
        try:
            init_from = _cached_model(f"hf:{start.reader}", self.name)
        except SpanflowError as error:
            raise SpanflowError(f"{error} To start from another model, give --from or --model.") from None
        return replace(self, init_from=init_from, start_reason=start.reason)

    @property
    def parents(self) -> list[CachedModel | None]:
        """The model that it starts from, and its teacher."""
        return [self.init_from, self.teacher]

    @property
    def label(self) -> str:
        """What its version is listed as: the preset, unless that would name an encoder that the model does not have."""
        start = self.init_from
        if not start or start.architecture != "transformer" or self.preset == "accurate":
            return self.preset
        if start.version:
            return start.version.tags.get("preset", self.preset) if self.preset == start.preset else self.preset
        return f"from {start.label}"

    def pinned(self) -> Config:
        """What must not move while a sweep runs: the versions that aliases named, and the validation questions."""
        pins: Config = {"train.validation_questions": self.settings.train.validation_questions}
        for option, model in (("from", self.init_from), ("train.teacher", self.teacher)):
            if model and model.version:
                pins[option] = model.version.uri
        return pins

    def train_spec(
        self, corpus: Corpus, tokens: TokenizedCorpus, windows: TrainingWindows, prune_thresholds: Sequence[float] = ()
    ) -> TrainSpec:
        """What a worker needs in order to train this run, once its data is prepared."""
        return TrainSpec(
            name=self.name,
            preset=self.label,
            settings=self.settings,
            corpus=corpus,
            tokens=tokens,
            windows=windows,
            init_from=self.init_from,
            start_reason=self.start_reason,
            teacher=self.teacher,
            prune_thresholds=tuple(prune_thresholds),
        )


def read_config(path: Path) -> Config:
    """Read YAML, JSON or TOML. The paths in it are relative to the file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text) if path.suffix.lower() == ".toml" else yaml.safe_load(text)
        if not isinstance(content, dict):
            raise ValueError(f"expected a mapping of {', '.join(_OPTIONS)} and settings")
        config = flatten(content)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        one_line = " ".join(str(error).split())
        raise SpanflowError(f"Cannot read the config {path}: {one_line}") from None
    if "model.preset" in config:  # where `model` is a section, it cannot also be the preset's name
        config["model"] = config.pop("model.preset")
    return with_absolute_paths(_without_blank_options(config), path.parent)


def merge_config(config: Config | None, settings: Overrides | None = None, **options: Any) -> Config:
    """Lay settings and options over a config. Each changes only itself, and an option that is empty changes nothing."""
    options["from"] = options.pop("start_from", None)  # `from` is a keyword in Python
    given = {option: value for option, value in options.items() if value}
    return _without_blank_options(flatten(config) | flatten(settings)) | given


def _without_blank_options(config: Config) -> Config:
    """An option that is left blank, such as `name:` in YAML, has its default."""
    return {name: value for name, value in config.items() if name not in _OPTIONS or value not in (None, "")}


def with_absolute_paths(config: Config, folder: Path) -> Config:
    """The config with each path made absolute from `folder`, since a worker runs somewhere else."""

    def absolute(path: str) -> str:
        return str(folder.absolute() / Path(path).expanduser())

    def absolute_if_folder(name: str) -> str:
        """A name that is no folder here may be a repository on the hub."""
        return absolute(name) if Path(absolute(name)).is_dir() else name

    def absolute_model(model: str) -> str:
        if model.startswith("hf:"):
            return "hf:" + absolute_if_folder(model.removeprefix("hf:"))
        return model if is_number_or_alias(model, relative_to=folder) else absolute_if_folder(model)

    config = dict(config)
    for option in SOURCE_OPTIONS:
        if option in config:
            config[option] = [absolute(source) if is_path(source) else source for source in as_list(config[option])]
    converters = {
        "model.vectors": absolute,
        "model.encoder": absolute_if_folder,
        "from": absolute_model,
        "train.teacher": absolute_model,
    }
    for name, convert in converters.items():
        if isinstance(config.get(name), str):
            config[name] = convert(config[name])
    return config


def as_list(sources: Sources | None) -> list[str]:
    listed = [sources] if isinstance(sources, str) else sources or []
    if not isinstance(listed, list) or not all(isinstance(source, str) and source for source in listed):
        raise SpanflowError(f"A source is a name, a path or a URL, or a list of them, not {sources!r}.")
    return listed


def _cached_model(model: str | int | None, name: str) -> CachedModel | None:
    if model is None:
        return None
    return CachedModel.copy_of(ModelRef.resolve(model, name))
