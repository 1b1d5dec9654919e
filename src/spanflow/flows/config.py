"""What one run is asked to do: a config, with options laid over it so that each changes only itself."""

import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from spanflow import DEFAULT_NAME
from spanflow.data.sources import is_path, own_test_set
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.overrides import Overrides, flatten, resolve_settings
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef, names_a_version
from spanflow.tasks.registry.tracking import check_name
from spanflow.tasks.worker.cached_model import CachedModel
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)
Sources = str | list[str]
Config = dict[str, Any]  # these options, and settings as in {"train.epochs": 3}
SOURCES = ("data", "eval", "mix")
_OPTIONS = (*SOURCES, "model", "from", "name")


def as_list(sources: Sources | None) -> list[str]:
    listing = [sources] if isinstance(sources, str) else sources or []
    if not isinstance(listing, list) or not all(isinstance(source, str) and source for source in listing):
        raise SpanflowError(f"A source is a name, a path or a URL, or a list of them, not {sources!r}.")
    return listing


def merge_config(config: Config | None, settings: Overrides | None = None, **options: Any) -> Config:
    given = {option.removeprefix("start_"): value for option, value in options.items() if value}  # `from` is a keyword
    return flatten(config) | flatten(settings) | given


def with_absolute_paths(config: Config, folder: Path) -> Config:
    """With every path made absolute, since a worker runs somewhere else."""

    def absolute(path: str) -> str:
        return str(folder.absolute() / Path(path).expanduser())

    config = dict(config)
    for role in set(SOURCES) & set(config):
        config[role] = [absolute(source) if is_path(source) else source for source in as_list(config[role])]
    if isinstance(vectors := config.get("model.vectors"), str):
        config["model.vectors"] = absolute(vectors)
    if isinstance(encoder := config.get("model.encoder"), str) and Path(absolute(encoder)).is_dir():
        config["model.encoder"] = absolute(encoder)
    for role in ("from", "train.teacher"):
        if isinstance(model := config.get(role), str):
            prefix, path = "hf:" * model.startswith("hf:"), model.removeprefix("hf:")
            if (prefix or not names_a_version(path, folder)) and Path(absolute(path)).is_dir():
                config[role] = prefix + absolute(path)
    return config


def read_config(path: Path) -> Config:
    """YAML, JSON or TOML. Its paths are relative to the file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        config = tomllib.loads(text) if path.suffix.lower() == ".toml" else yaml.safe_load(text)
        if not isinstance(config, dict):
            raise ValueError(f"expected a mapping of {', '.join(_OPTIONS)} and settings")
        config = flatten(config)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise SpanflowError(f"Cannot read the config {path}: {' '.join(str(error).split())}") from None
    if "model.preset" in config:  # where `model` is a section, it cannot also be the preset's name
        config["model"] = config.pop("model.preset")
    return with_absolute_paths(config, path.parent)


@dataclass(frozen=True)
class RunConfig:
    data: list[str]
    eval: list[str]
    mix: list[str]
    preset: str
    name: str
    settings: Settings
    start: CachedModel | None = None
    teacher: CachedModel | None = None

    @classmethod
    def parse(cls, config: Config) -> Self:
        """What the config alone says. `started` also fetches the models that it names."""
        data, preset = as_list(config.get("data", "squad")), str(config.get("model", "fast"))
        test = as_list(config.get("eval")) or own_test_set(data)
        if not data:
            raise SpanflowError("The config's `data` names no source.")
        settings = resolve_settings(preset, {name: value for name, value in config.items() if name not in _OPTIONS})
        if settings.train.max_steps == 0 and config.get("from") is None:
            raise SpanflowError("train.max_steps can be 0 only with --from, which names a model that is trained.")
        name = check_name(str(config.get("name", DEFAULT_NAME)))
        return cls(data, test, as_list(config.get("mix")), preset, name, settings)

    @classmethod
    def resolve(cls, config: Config) -> Self:
        run = cls.parse(config)
        start, teacher = (
            None if model is None else CachedModel.of(ModelRef.resolve(model, run.name))
            for model in (config.get("from"), run.settings.train.teacher)
        )
        if start:
            inherited = {"model": start.preset, "model.architecture": start.architecture}
            run = cls.parse(config if "model" in config else inherited | config)
            if (asked := run.settings.model.architecture) != start.architecture:
                raise SpanflowError(
                    f"The architecture of {start.label} is {start.architecture}, not {asked}: see --model."
                )
            kept = run.settings.model.unused(warm_start=True) & {name.removeprefix("model.") for name in config}
            if kept:
                log.warning("%s keeps its own %s.", start.label, ", ".join(f"model.{name}" for name in sorted(kept)))
        return replace(run, start=start, teacher=teacher)

    def pinned(self) -> Config:
        """What must not move while a sweep runs: the versions that aliases named, and the validation questions."""
        parents = {"from": self.start, "train.teacher": self.teacher}
        uris = {role: each.version.uri for role, each in parents.items() if each and each.version}
        return {**uris, "train.validation_questions": self.settings.train.validation_questions}

    def order(
        self, corpus: StageOutput, tokens: StageOutput, windows: StageOutput, bar: Sequence[float] = ()
    ) -> TrainSpec:
        asked = {"name": self.name, "preset": self.preset, "settings": self.settings, "bar": tuple(bar)}
        return TrainSpec.of(
            corpus=corpus, tokens=tokens, windows=windows, start=self.start, teacher=self.teacher, **asked
        )
