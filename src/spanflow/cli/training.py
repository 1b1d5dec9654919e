"""The commands that run the pipeline: `train` and `prepare`."""

from spanflow.cli import output
from spanflow.cli.options import Config, Data, Eval, From, Json, Mix, OptionalName, Overrides, Preset
from spanflow.cli.output import Result


def train(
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
    """Train, test and register a new version of the model.

    The stages are download, ingest, tokenize, filter, train, evaluate, register and promote. A stage whose result is
    cached is skipped. The data is SQuAD by default.

    The new version becomes the champion, the one in service, if it is the first or if it beats the current champion on
    the test questions.
    """
    from spanflow.flows import local

    result = local.train(
        data=data, eval=eval, model=model, name=name, settings=overrides, config=config, start_from=start_from, mix=mix
    )
    output.emit(result, as_json, output.print_new_version)


def prepare(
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
    """Prepare the data for training, and stop there.

    It runs the stages download, ingest, tokenize and filter, and shows how many questions each length limit (cap)
    removes. A later `spanflow train` reuses the results.
    """
    from spanflow.flows import local

    run_config = local.configured(
        config, overrides, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    result = local.run("pipeline.prepare", run_config)
    output.emit(result, as_json, _show_prepared)


def _show_prepared(result: Result) -> None:
    output.print_counts(result["counts"])
    for stage, folder in result["folders"].items():
        output.print_line(f"{stage}: {folder}")
