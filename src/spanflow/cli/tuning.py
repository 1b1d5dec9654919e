"""The commands that look for a better model than one training run gives: `sweep` and `ensemble`."""

from typing import Annotated

from typer import Argument, Option

from spanflow.cli import output
from spanflow.cli.options import MODEL_HELP, Config, Data, Eval, From, Json, Mix, OptionalName, Overrides, Preset
from spanflow.cli.output import Result


def sweep(
    search: Annotated[
        list[str] | None,
        Option(
            metavar="SETTING=LOW..HIGH|A,B,C",
            help="A setting to search, with a range or a list of values, as in train.epochs=1..5. Repeatable. "
            "The default is to search the learning rate and the batch size.",
        ),
    ] = None,
    trials: Annotated[int, Option(min=1, max=1000, help="The most trials to run.")] = 12,
    at_once: Annotated[
        int, Option(min=1, help="How many trials make a round. Each round is chosen from the results of earlier ones.")
    ] = 4,
    data: Data = None,
    eval: Eval = None,
    model: Preset = None,
    start_from: From = None,
    mix: Mix = None,
    name: OptionalName = None,
    overrides: Overrides = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Search for the best hyperparameters.

    Each trial trains a model with different settings. The one with the best validation F1 is then tested, registered
    and considered for promotion, as in `spanflow train`.
    """
    from spanflow.flows import local

    run_config = local.configured(
        config, overrides, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    result = local.run("tuning.sweep", run_config, search=search, trials=trials, at_once=at_once)
    output.emit(result, as_json, _show_sweep)


def _show_sweep(result: Result) -> None:
    rows = []
    for trial in result["trials"]:
        values = [str(value) for value in trial["settings"].values()]  # as text, or the table would round them
        rows.append([trial["number"], *values, trial["validation_f1"], trial["seconds"], trial["state"]])
    output.print_table(["trial", *result["best"], "validation F1", "seconds", "outcome"], rows)

    best_options = []
    for setting, value in result["best"].items():
        if setting == "model":
            best_options.append(f"--model {value}")
        else:
            best_options.append(f"--set {setting}={value}")
    output.print_line(f"Trial {result['best_trial']} won: {' '.join(best_options)}")
    output.print_new_version(result)


def ensemble(
    members: Annotated[
        list[str], Argument(metavar="MODEL...", help=f"Two or more models, with the best first. {MODEL_HELP}")
    ],
    data: Data = None,
    eval: Eval = None,
    name: OptionalName = None,
    overrides: Overrides = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Combine several models into one new version.

    The ensemble averages their probabilities. Give the --data that they were trained on: its validation split
    calibrates the ensemble, which is then tested, registered and considered for promotion, as in `spanflow train`.
    """
    from spanflow.flows import local

    run_config = local.configured(config, overrides, data=data, eval=eval, name=name)
    result = local.run("tuning.ensemble", run_config, members=members)
    output.emit(result, as_json, output.print_new_version)
