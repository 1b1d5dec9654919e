"""The `spanflow` command."""

import gc
import sys

from typer import Typer

from spanflow.cli import answering, data, operations, registry, service, training, tuning
from spanflow.console import showing_logs, stderr
from spanflow.qa_model.errors import SpanflowError

app = Typer(
    help="Keep an extractive question-answering model trained.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    *(training.train, training.prepare, tuning.sweep, tuning.ensemble),
    *(data.check, data.score, answering.evaluate),
    *(answering.ask, answering.predict, service.serve, service.export),
    *(registry.versions, registry.compare, registry.promote, registry.rollback),
    *(operations.up, operations.deploy, operations.cache),
):
    app.command()(command)


def main() -> None:
    gc.set_threshold(50_000)  # importing Prefect or MLflow makes a million objects, and frees next to none
    try:
        with showing_logs():
            app(prog_name="spanflow")
    except (SpanflowError, OSError) as error:
        stderr.print(f"Error: {error}", style="red")
        sys.exit(1)
