"""Running the flows in this process, as the command line and `spanflow.train` do."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from spanflow.console import showing_logs
from spanflow.data.sources import source_files
from spanflow.flows.config import (
    SOURCES,
    Config,
    RunConfig,
    Sources,
    as_list,
    merge_config,
    read_config,
    with_absolute_paths,
)
from spanflow.flows.embedded import prefect_server
from spanflow.qa_model.errors import redact
from spanflow.qa_model.overrides import Overrides


def configured(config: str | Path | None, settings: Overrides | None = None, **options: Any) -> Config:
    """One config from a file and options. Mistakes in it are found here, before any server starts."""
    changes = with_absolute_paths(merge_config(None, settings, **options), Path.cwd())
    merged = merge_config(read_config(Path(config)) if config else None, changes)
    RunConfig.parse(merged)
    return merged


def _ready(config: Config) -> Config:
    """A URL that could hold a credential travels in the environment, since Prefect stores a run's parameters."""
    for role in set(SOURCES) & set(config):
        source_files(config[role])
        for at, source in enumerate(as_list(config[role])):
            if redact(source) != source:
                os.environ[variable := f"SPANFLOW_{role.upper()}_{at}"] = source
                config[role][at] = f"env:{variable}"
    return config


def train(
    data: Sources | None = None,
    eval: Sources | None = None,
    model: str | None = None,
    name: str | None = None,
    settings: Overrides | None = None,
    config: str | Path | None = None,
    start_from: str | int | Path | None = None,
    mix: Sources | None = None,
) -> dict[str, Any]:
    """Run the whole pipeline, and return what `spanflow train --json` prints."""
    start = str(start_from.absolute()) if isinstance(start_from, Path) else start_from
    options = {"data": data, "eval": eval, "model": model, "name": name, "start_from": start, "mix": mix}
    return run("pipeline.retrain", configured(config, settings, **options))


def run(flow: str, config: Config, **parameters: Any) -> dict[str, Any]:
    """A flow is named and not imported, as Prefect must be imported after its server is chosen."""
    config, (module, function) = _ready(config), flow.split(".")
    with showing_logs(), prefect_server():
        return getattr(import_module(f"spanflow.flows.{module}"), function)(config=config, **parameters)
