"""`sweep` and `ensemble`."""

from typing import Annotated

from typer import Argument, Option

from spanflow.cli import output
from spanflow.cli.options import Changes, Config, Data, Eval, From, Json, Mix, NewName, Preset
from spanflow.cli.output import Result


def sweep(
    search: Annotated[
        list[str] | None, Option(metavar="SETTING=LOW..HIGH|A,B,C", help="What to search. Repeatable.")
    ] = None,
    trials: Annotated[int, Option(min=1, max=1000, help="The most settings to try.")] = 12,
    at_once: Annotated[int, Option(min=1, help="Trials in a round. Later rounds learn from earlier ones.")] = 4,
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
    """Search for the settings that do best on validation data, then test, register and gate the winner."""
    from spanflow.flows import local

    def show(result: Result) -> None:
        rows = (
            [
                each["number"],
                *map(str, each["settings"].values()),
                each["validation_f1"],
                each["seconds"],
                each["state"],
            ]
            for each in result["trials"]
        )
        output.table(["trial", *result["best"], "validation F1", "seconds", "outcome"], rows)
        best = " ".join(f"--set {setting}={value}" for setting, value in result["best"].items())
        output.say(f"Trial {result['best_trial']} won: {best.replace('--set model=', '--model ')}")
        output.new_version(result)

    merged = local.configured(
        config, changes, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    output.emit(local.run("tuning.sweep", merged, search=search, trials=trials, at_once=at_once), as_json, show)


def ensemble(
    members: Annotated[list[str], Argument(metavar="MODEL...", help="Two or more, with the best first.")],
    data: Data = None,
    eval: Eval = None,
    name: NewName = None,
    changes: Changes = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Combine models into one version. The data that made them calibrates it and tests it, and it goes to the gate."""
    from spanflow.flows import local

    merged = local.configured(config, changes, data=data, eval=eval, name=name)
    output.emit(local.run("tuning.ensemble", merged, members=members), as_json, output.new_version)
