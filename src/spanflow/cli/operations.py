"""The commands that look after servers and storage: `up`, `deploy` and `cache`."""

import signal
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from spanflow.cli import output
from spanflow.cli.options import Json
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError, redact

if TYPE_CHECKING:
    from spanflow.tasks.cache.prune import CacheEntry


def up(
    prefect_port: Annotated[int, Option(min=1, max=65535, help="The port of the Prefect server.")] = 4200,
    mlflow_port: Annotated[int, Option(min=1, max=65535, help="The port of the MLflow server.")] = 5000,
    as_json: Json = False,
) -> None:
    """Run Prefect, MLflow and the workers on this machine.

    It starts both servers, and a Prefect worker for each of the work pools "cpu" and "gpu". They run until Ctrl-C.
    """
    from spanflow.flows.stack import local_stack

    _interrupt_once_on_stop_signals()
    with suppress(KeyboardInterrupt), local_stack(prefect_port, mlflow_port) as stack:
        result = {"prefect": stack.prefect, "mlflow": stack.mlflow, "device": stack.device, **stack.addresses}
        output.emit(result, as_json, partial(_show_stack, schedule=stack.schedule))
        while True:
            stack.check()
            time.sleep(1)


def _interrupt_once_on_stop_signals() -> None:
    """Make Ctrl-C, `kill` or a closed terminal raise KeyboardInterrupt, the first time only.

    Later signals are ignored, since a second Ctrl-C would cut the shutdown short and leave the servers running.
    """
    stop_signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]

    def interrupt(*_: Any) -> None:
        for stop_signal in stop_signals:
            signal.signal(stop_signal, signal.SIG_IGN)
        raise KeyboardInterrupt

    for stop_signal in stop_signals:
        signal.signal(stop_signal, interrupt)


def _show_stack(result: Result, schedule: Result | None) -> None:
    output.print_line(f"Prefect  {result['prefect']}", style="bold")
    output.print_line(f"MLflow   {result['mlflow']}", style="bold")
    output.print_line('In MLflow, choose "Model training" at the top left, and each experiment opens on its runs.')
    if result["device"] == "cpu":
        output.print_line("No GPU is in use: training runs on the CPU.")
    else:
        output.print_line(f"Training runs on {result['device']}.")
    _show_schedule(schedule)
    output.print_line("\nTo try a training run, in another terminal:")
    output.print_line(f"  export PREFECT_API_URL={result['PREFECT_API_URL']}")
    output.print_line("  prefect deployment run retrain/default --param model=tiny --param data=sample --watch")
    output.print_line("\nCtrl-C stops everything.")


def _show_schedule(schedule: Result | None) -> None:
    subject = "Scheduled retraining (the deployment retrain/scheduled)"
    if not schedule or not schedule["active"]:
        output.print_line(f"{subject} is paused. `spanflow deploy --config FILE` starts it.")
    elif "cron" in schedule:
        output.print_line(f"{subject} runs at {schedule['cron']} ({schedule['timezone']}).")
    else:
        output.print_line(f"{subject} runs on the schedule that was set in Prefect ({schedule['timezone']}).")


def deploy(
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="What to retrain on the schedule: a YAML or TOML file, as for `train --config`."),
    ] = None,
    cron: Annotated[
        str | None,
        Option(metavar="EXPR", help="When to retrain, as a cron expression. The default is Mondays at 03:00."),
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="TZ", help="The schedule's time zone, such as Europe/Paris. The default is UTC.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Create the Prefect deployments, and schedule retraining.

    It also creates their work pools. It uses the server at PREFECT_API_URL, or else the one that `spanflow up` runs.
    """
    from spanflow.flows.embedded import prefect_server
    from spanflow.flows.local import configured

    run_config = configured(config) if config else None
    with prefect_server() as address:
        from spanflow.flows.deploy import deploy  # imports Prefect, which must wait until its server is chosen

        result = deploy(run_config, cron, timezone)
        server = redact(address) if address else None
        output.emit(result | {"server": server}, as_json, _show_deployments)


def _show_deployments(result: Result) -> None:
    deployments = ", ".join(result["deployments"])
    pools = " and ".join(result["pools"])
    output.print_line(f"Deployed {deployments} on the work pools {pools}.")
    _show_schedule(result.get("schedule"))
    if result["server"]:
        output.print_line(f"Server: {result['server']}")
    else:
        output.print_line("No Prefect server is running. The deployments are saved, and can run after `spanflow up`.")


def cache(
    older_than: Annotated[
        float | None, Option(min=0, metavar="DAYS", help="Delete the entries that have been unused for this many days.")
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Delete the least recently used entries until the cache fits a size, such as 5GB."),
    ] = None,
    checkpoints: Annotated[
        bool, Option("--checkpoints", help="Let the checkpoints of interrupted training runs be deleted too.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the cached results of pipeline stages, or delete some.

    With no option, it only lists them. It never deletes what a run in progress or a registered version needs.
    """
    from spanflow.tasks.cache import prune

    max_bytes = None if max_size is None else _parse_size(max_size)
    pruning = older_than is not None or max_bytes is not None
    if checkpoints and not pruning:
        raise SpanflowError("--checkpoints only adds to what --older-than or --max-size deletes. Give one of those.")
    removed = prune.prune(older_than, max_bytes, checkpoints) if pruning else []
    kept = prune.entries()
    result = {
        "bytes": sum(entry.bytes for entry in kept),
        "freed": sum(entry.bytes for entry in removed),
        "entries": [_entry_as_json(entry) for entry in kept],
        "removed": [_entry_as_json(entry) for entry in removed],
    }
    output.emit(result, as_json, partial(_show_cache, pruned=pruning))


def _parse_size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        raise SpanflowError(f"--max-size must be a size such as 500MB or 5GB, not {text!r}.") from None


def _entry_as_json(entry: "CacheEntry") -> dict[str, Any]:
    return asdict(entry) | {"folder": str(entry.folder)}


def _show_cache(result: Result, pruned: bool) -> None:
    from rich.filesize import decimal as format_size

    rows = [
        [entry["stage"], entry["key"][:12], format_size(entry["bytes"]), entry["days_unused"]]
        for entry in result["entries"]
    ]
    output.print_table(["stage", "cache key", "size", "days unused"], rows)
    if pruned:
        output.print_line(f"Freed {format_size(result['freed'])}.")
    output.print_line(f"The cache holds {format_size(result['bytes'])}.")
