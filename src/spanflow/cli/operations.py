"""`up`, `deploy` and `cache`."""

import signal
import time
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from spanflow.cli import output
from spanflow.cli.options import Config, Json
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError, redact


def _show_schedule(schedule: Result | None) -> None:
    if schedule and schedule["active"]:
        output.say(f"retrain/scheduled runs at {schedule.get('cron', 'its own times')} ({schedule['timezone']}).")
    else:
        output.say("retrain/scheduled is paused. `spanflow deploy --config FILE` starts it.")


def up(
    prefect_port: Annotated[int, Option(min=1, max=65535, help="The port of Prefect's server.")] = 4200,
    mlflow_port: Annotated[int, Option(min=1, max=65535, help="The port of MLflow's server.")] = 5000,
    as_json: Json = False,
) -> None:
    """Run a Prefect server, an MLflow server and both workers on this machine, until Ctrl-C."""
    from spanflow.flows.stack import local_stack

    stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

    def stop(*_: Any) -> None:
        for number in stops:  # a second Ctrl-C must not leave the servers behind
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    def show(result: Result) -> None:
        output.say(f"Prefect  {result['prefect']}\nMLflow   {result['mlflow']}", "bold")
        where = (
            "No GPU is in use: training runs on the CPU."
            if stack.device == "cpu"
            else f"Training runs on {stack.device}."
        )
        output.say(where)
        _show_schedule(stack.schedule)
        output.say(f"\nIn another terminal:\n  export PREFECT_API_URL={result['PREFECT_API_URL']}")
        output.say("  prefect deployment run retrain/default --param model=tiny --param data=sample --watch")
        output.say("\nCtrl-C stops everything.")

    for number in stops:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt), local_stack(prefect_port, mlflow_port) as stack:
        output.emit(
            {"prefect": stack.prefect, "mlflow": stack.mlflow, "device": stack.device, **stack.addresses}, as_json, show
        )
        while True:
            stack.check()
            time.sleep(1)


def deploy(
    config: Config = None,
    cron: Annotated[str | None, Option(metavar="EXPR", help="When to retrain; Mondays at 03:00 by default.")] = None,
    timezone: Annotated[str | None, Option(metavar="TZ", help="Such as Europe/Paris; UTC by default.")] = None,
    as_json: Json = False,
) -> None:
    """Make the pools and deployments on a Prefect server, and put a config on the schedule."""
    from spanflow.flows.embedded import prefect_server
    from spanflow.flows.local import configured

    def show(result: Result) -> None:
        output.say(f"Deployed {', '.join(result['deployments'])} on the pools {' and '.join(result['pools'])}.")
        _show_schedule(result.get("schedule"))
        output.say(f"Server: {result['server'] or 'this workspace, which runs nothing until `spanflow up`'}")

    merged = configured(config) if config else None
    with prefect_server() as address:
        from spanflow.flows.deploy import deploy

        output.emit(deploy(merged, cron, timezone) | {"server": address and redact(address)}, as_json, show)


def cache(
    older_than: Annotated[float | None, Option(min=0, metavar="DAYS", help="Prune what is unused for so long.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="Prune the longest unused down to, say, 5GB.")] = None,
    checkpoints: Annotated[bool, Option("--checkpoints", help="Also prune checkpoints of broken runs.")] = False,
    as_json: Json = False,
) -> None:
    """List the cached stages, or prune them by age or size. What a run or a version needs always stays."""
    from pydantic import ByteSize, TypeAdapter, ValidationError
    from rich.filesize import decimal

    from spanflow.tasks.cache import prune

    try:
        max_bytes = None if max_size is None else TypeAdapter(ByteSize).validate_python(max_size)
    except ValidationError:
        raise SpanflowError(f"--max-size is a size such as 500MB or 5GB, not {max_size!r}.") from None
    pruning = older_than is not None or max_bytes is not None
    if checkpoints and not pruning:
        raise SpanflowError("--checkpoints widens what --older-than or --max-size prunes, so give one of those too.")
    removed = prune.prune(older_than, max_bytes, checkpoints) if pruning else []
    kept = prune.entries()

    def show(result: Result) -> None:
        rows = ([entry.stage, entry.key[:12], decimal(entry.bytes), entry.days_unused] for entry in kept)
        output.table(["stage", "key", "size", "days unused"], rows)
        freed = f"Freed {decimal(result['freed'])}. " if pruning else ""
        output.say(f"{freed}The cache holds {decimal(result['bytes'])}.")

    groups = {"entries": kept, "removed": removed}
    listed = {name: [vars(entry) | {"folder": str(entry.folder)} for entry in each] for name, each in groups.items()}
    sizes = {"bytes": sum(entry.bytes for entry in kept), "freed": sum(entry.bytes for entry in removed)}
    output.emit(sizes | listed, as_json, show)
