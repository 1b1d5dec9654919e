"""The commands that put a model to use in other programs: `serve` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.answering import MinScore
from spanflow.cli.options import MODEL_HELP, Abstain, Json, ModelArgument, Name
from spanflow.cli.output import Result


def serve(
    model: Annotated[str, Argument(metavar="[MODEL]", help=MODEL_HELP)] = "champion",
    host: Annotated[str, Option(help="The address to listen on. The server has no authentication.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 5001,
    every: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="How often to check whether the alias names another version.")
    ] = 5,
    min_score: MinScore = 0.0,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Serve a model over HTTP.

    The API is that of `mlflow models serve`. If MODEL is an alias, such as champion, the server follows promotions and
    rollbacks without a restart.
    """
    import uvicorn

    from spanflow.flows.loopback import LOOPBACK_NAMES, LoopbackOnly
    from spanflow.flows.ports import listener
    from spanflow.tasks.serving.server import serving_app

    with (
        listener(port, option="--port", host=host) as socket,
        serving_app(model, name, every=every, abstain=abstain, min_score=min_score) as (app, served_model),
    ):
        result = served_model.describe() | {"url": f"http://{host}:{port}/invocations"}
        output.emit(result, as_json, _show_server)
        guarded_app = LoopbackOnly(app) if host in LOOPBACK_NAMES else app
        server = uvicorn.Server(uvicorn.Config(guarded_app, log_level="warning"))
        server.run(sockets=[socket])


def _show_server(result: Result) -> None:
    output.print_line(f"Serving {result['model']} at {result['url']}. Ctrl-C stops it.")


def export(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="FOLDER", help="The folder to write, which must be new or empty.")],
    export_format: Annotated[
        Literal["hf", "onnx"], Option("--format", help="hf for Hugging Face transformers, or onnx for ONNX Runtime.")
    ] = "hf",
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Export a model for Hugging Face or ONNX Runtime.

    The folder holds the model, its tokenizer and a model card, and loads without spanflow. Only a transformer can be
    exported.
    """
    from spanflow.tasks.commands.export import export_model
    from spanflow.tasks.registry.model_ref import ModelRef

    result = export_model(ModelRef.resolve(model, name), out, export_format)
    output.emit(result, as_json, _show_export)


def _show_export(result: Result) -> None:
    output.print_line(f"Wrote {result['model']} to {result['out']}: {', '.join(result['files'])}.")
