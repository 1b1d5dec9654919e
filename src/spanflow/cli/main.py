"""The `spanflow` command: its list of subcommands, and how it reports errors."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from spanflow.cli import answering, compare, data, labelling, operations, registry, service, training, tuning
from spanflow.console import showing_logs, stderr
from spanflow.qa_model.errors import SpanflowError

HELP = """Keep an extractive question-answering model trained.

Each trained model is registered in MLflow as a numbered version. The version in service has the alias "champion". A
new version is the "challenger", and is promoted to champion only if it passes the gate: a comparison with the champion
on test questions.

To try it: spanflow train --data sample --model tiny
"""

# In the order that --help lists them.
COMMANDS: list[Callable[..., None]] = [
    training.train,
    training.prepare,
    tuning.sweep,
    tuning.ensemble,
    data.check,
    data.score,
    answering.evaluate,
    answering.ask,
    answering.predict,
    answering.extract,
    labelling.suggest,
    service.serve,
    service.export,
    registry.versions,
    compare.compare,
    registry.promote,
    registry.rollback,
    operations.up,
    operations.deploy,
    operations.cache,
]

app = Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in COMMANDS:
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"spanflow {version('spanflow')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show spanflow's version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. An error that the user can fix is printed as one message, with no traceback."""
    # Collect garbage less often: importing Prefect or MLflow makes a million objects, and frees almost none.
    gc.set_threshold(50_000)
    try:
        with showing_logs():
            app(prog_name="spanflow")
    except (SpanflowError, OSError) as error:
        stderr.print(f"Error: {error}", style="red")
        sys.exit(1)
