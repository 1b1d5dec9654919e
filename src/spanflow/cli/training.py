"""`train` and `prepare`."""

from typing import Annotated

from typer import Option

from spanflow.cli import output
from spanflow.cli.options import Changes, Config, Data, Eval, Json
from spanflow.cli.output import Result

Preset = Annotated[
    str | None, Option(metavar="PRESET", help="tiny, fast (the default), accurate, bilinear, affinity or coattention.")
]
From = Annotated[
    str | None, Option("--from", metavar="MODEL", help="A trained model to go on from: champion, a version or hf:NAME.")
]
Mix = Annotated[list[str] | None, Option(metavar="SRC", help="Earlier data to mix in, so that it is not forgotten.")]
Name = Annotated[str | None, Option(help="The model's name in the registry; spanflow by default.")]


def train(
    data: Data = None,
    eval: Eval = None,
    model: Preset = None,
    start_from: From = None,
    mix: Mix = None,
    name: Name = None,
    changes: Changes = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Run the whole pipeline, on SQuAD unless told otherwise. Stages whose work is done are skipped."""
    from spanflow.flows import local

    def show(result: Result) -> None:
        output.scores(result)
        version = f"{result['name']} version {result['version']}"
        if result["promoted"]:
            output.say(f"Registered {version}, the new champion: {result['reason']}.", "green")
        elif result["stages"]["promote"] == "cached":
            output.say(f"Nothing has changed since {version}: {result['reason']}.")
        else:
            output.say(f"{version} is the challenger, and was not promoted: {result['reason']}.", "yellow")

    output.emit(local.train(data, eval, model, name, changes, config, start_from, mix), as_json, show)


def prepare(
    data: Data = None,
    eval: Eval = None,
    model: Preset = None,
    start_from: From = None,
    mix: Mix = None,
    name: Name = None,
    changes: Changes = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Run the pipeline up to the training windows, and show what each length cap removes."""
    from spanflow.flows import local

    def show(result: Result) -> None:
        output.table(["", "count"], ((name.replace("_", " "), count) for name, count in result["counts"].items()))
        for stage, folder in result["folders"].items():
            output.say(f"{stage}: {folder}")

    merged = local.configured(
        config, changes, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    output.emit(local.prepare(merged), as_json, show)
