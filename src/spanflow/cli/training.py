"""`train` and `prepare`."""

from spanflow.cli import output
from spanflow.cli.options import Changes, Config, Data, Eval, From, Json, Mix, NewName, Preset
from spanflow.cli.output import Result


def train(
    data: Data = None,
    eval: Eval = None,
    model: Preset = None,
    start_from: From = None,
    mix: Mix = None,
    name: NewName = None,
    changes: Changes = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Run the whole pipeline, on SQuAD unless told otherwise. Stages whose work is done are skipped."""
    from spanflow.flows import local

    output.emit(local.train(data, eval, model, name, changes, config, start_from, mix), as_json, output.new_version)


def prepare(
    data: Data = None,
    eval: Eval = None,
    model: Preset = None,
    start_from: From = None,
    mix: Mix = None,
    name: NewName = None,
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
    output.emit(local.run("pipeline.prepare", merged), as_json, show)
