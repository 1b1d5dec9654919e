"""`serve` and `export`: putting a model to work."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.options import Abstain, Json, ModelArgument, Name
from spanflow.cli.output import Result


def serve(
    model: Annotated[str, Argument(metavar="[MODEL]", help="An alias is followed as it moves.")] = "champion",
    host: Annotated[str, Option(help="The address to listen on. Nothing checks who is calling.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 5001,
    every: Annotated[float, Option(min=0.1, metavar="SECONDS", help="How often to look at the alias.")] = 5,
    abstain: Abstain = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Answer over HTTP, as `mlflow models serve` does, and follow promotions and rollbacks with no restart."""
    import uvicorn

    from spanflow.flows.ports import listener
    from spanflow.tasks.serving.server import serving_app

    def show(result: Result) -> None:
        output.say("Serving {model} at {url}. Ctrl-C stops it.".format(**result))

    with listener(port, "--port", host) as listening, serving_app(model, name, every, abstain) as (app, follower):
        output.emit(follower.describe() | {"url": f"http://{host}:{port}/invocations"}, as_json, show)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])


def export(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new or empty folder.")],
    form: Annotated[Literal["hf", "onnx"], Option("--format", help="For transformers, or for ONNX Runtime.")] = "hf",
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Write a model as a Hugging Face or an ONNX folder, with a model card."""
    from spanflow.tasks.commands.export import export_model
    from spanflow.tasks.registry.model_ref import ModelRef

    def show(result: Result) -> None:
        output.say(f"Wrote {result['model']} to {result['out']}: {', '.join(result['files'])}.")

    output.emit(export_model(ModelRef.resolve(model, name), out, form), as_json, show)
