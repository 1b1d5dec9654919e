"""The commands that put a model to use in other programs: `serve` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spanflow import DEFAULT_NAME
from spanflow.cli import output
from spanflow.cli.answering import MinScore
from spanflow.cli.options import MODEL_HELP, Abstain, Json, ModelArgument, Name
from spanflow.cli.output import Result
from spanflow.qa_model.errors import SpanflowError


def serve(
    model: Annotated[str, Argument(metavar="[MODEL]", help=MODEL_HELP)] = "champion",
    docs: Annotated[
        list[str] | None,
        Option(metavar="SRC", help="Documents, from which a question with no context is answered. Repeatable."),
    ] = None,
    log: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep requests, answers and feedback here, as a source for other commands."),
    ] = None,
    log_size: Annotated[
        int, Option(min=20, metavar="MB", help="Past this size the oldest requests are deleted. Feedback never is.")
    ] = 1000,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token, in SPANFLOW_SERVE_TOKEN.")
    ] = "127.0.0.1",
    no_token: Annotated[
        bool, Option("--no-token", help="Listen beyond loopback with no token, as behind a proxy that checks callers.")
    ] = False,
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

    POST /invocations is that of `mlflow models serve`. If MODEL is an alias, such as champion, the server follows
    promotions and rollbacks without a restart. With --log, POST /feedback confirms or corrects an answer, and
    `train --data LABELS --data FOLDER/feedback` learns from that.
    """
    from spanflow.flows.loopback import LOOPBACK_NAMES, LoopbackOnly
    from spanflow.flows.ports import listener
    from spanflow.tasks.serving.server import Server, serving_app
    from spanflow.workspace import Workspace

    secret = Workspace().serve_token
    token = secret.get_secret_value().strip() if secret else ""
    is_local = host in LOOPBACK_NAMES
    if not (token or is_local or no_token):
        raise SpanflowError(
            f"Anyone who can reach {host} could use this server. Set SPANFLOW_SERVE_TOKEN to a secret that callers "
            "must send, or give --no-token."
        )
    with (
        listener(port, option="--port", host=host) as socket,
        serving_app(
            model,
            name,
            every=every,
            abstain=abstain,
            min_score=min_score,
            token=token,
            docs=docs or (),
            log=log and log.expanduser(),
            log_bytes=log_size * 10**6,
        ) as app,
    ):
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        output.emit(app.follower.served.describe() | {"url": f"http://{address}/invocations"}, as_json, _show_server)
        guarded = LoopbackOnly(app.router) if is_local and not token else app.router
        Server(guarded, app.admission).run(sockets=[socket])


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
