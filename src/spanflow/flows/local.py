"""Running the flows in this process, as the command line and `spanflow.train` do."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from spanflow.console import showing_logs
from spanflow.data.sources import source_files
from spanflow.flows.config import (
    SOURCE_OPTIONS,
    Config,
    RunConfig,
    Sources,
    merge_config,
    read_config,
    with_absolute_paths,
)
from spanflow.flows.embedded import prefect_server
from spanflow.qa_model.errors import has_credentials
from spanflow.qa_model.overrides import Overrides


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
    if isinstance(start_from, Path):
        start_from = str(start_from.absolute())
    merged = configured(config, settings, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix)
    return run("pipeline.retrain", merged)


def configured(config_file: str | Path | None, settings: Overrides | None = None, **options: Any) -> Config:
    """Merge a config file, settings and options into one config. Mistakes are found here, before any server starts."""
    from_file = read_config(Path(config_file)) if config_file else {}
    from_caller = with_absolute_paths(merge_config(None, settings, **options), Path.cwd())
    config = from_file | from_caller
    RunConfig.parse(config)
    return config


def run(flow: str, config: Config, **parameters: Any) -> dict[str, Any]:
    """Run a flow such as "pipeline.retrain". It is only named, as Prefect is imported after its server is chosen."""
    for option in SOURCE_OPTIONS:
        if option in config:
            source_files(config[option])  # a source that is missing fails here, before any server starts
            config[option] = _without_credentials(option, config[option])
    module_name, function_name = flow.split(".")
    with showing_logs(), prefect_server():
        flow_function = getattr(import_module(f"spanflow.flows.{module_name}"), function_name)
        return flow_function(config=config, **parameters)


def _without_credentials(option: str, sources: list[str]) -> list[str]:
    """Move each URL that could hold a credential into the environment, since Prefect stores a run's parameters."""
    safe_sources = []
    for index, source in enumerate(sources):
        if not has_credentials(source):
            safe_sources.append(source)
        else:
            variable = f"SPANFLOW_{option.upper()}_{index}"
            os.environ[variable] = source
            safe_sources.append(f"env:{variable}")
    return safe_sources
