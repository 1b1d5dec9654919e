"""The flows. `retrain` is the whole pipeline."""

from typing import Any

from prefect import flow
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled, State

from spanflow import DEFAULT_NAME
from spanflow.flows.config import Config, RunConfig, Sources, as_list, merge_config
from spanflow.flows.context import announce_failure, being_cancelled, flow_context
from spanflow.flows.summary import run_summary, stages
from spanflow.qa_model.overrides import Overrides, columns
from spanflow.tasks.download import download
from spanflow.tasks.evaluate import evaluate
from spanflow.tasks.prepare import filter_lengths, ingest, tokenize
from spanflow.tasks.promote import promote
from spanflow.tasks.register import register
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import publish_artifact
from spanflow.tasks.train import train
from spanflow.tasks.worker import offload
from spanflow.tasks.worker.inference_spec import InferenceSpec
from spanflow.tasks.worker.spec import TrainSpec


@flow(persist_result=False, on_failure=[announce_failure], on_crashed=[announce_failure])
def retrain(
    data: Sources | None = None,
    eval: Sources | None = None,
    model: str | None = None,
    name: str | None = None,
    settings: Overrides | None = None,
    start_from: str | int | None = None,
    mix: Sources | None = None,
    config: Config | None = None,
) -> dict[str, Any]:
    """Prepare the data, train, and promote the new version if it beats the champion.

    Args:
        data: Training sources: squad (the default), squad-v2, sample, paths or URLs.
        eval: A test set, in place of a split of the data.
        model: A preset: tiny, fast (the default), accurate, bilinear, affinity or coattention.
        name: The name in MLflow's registry.
        settings: Changes such as "train.epochs=3". Each leaves the others as they are.
        start_from: A trained model to go on from: champion, a version or hf:NAME.
        mix: Earlier data, some of which is mixed in so that it is not forgotten.
        config: What `spanflow deploy --config` stored. The parameters above are laid over it.
    """
    config = merge_config(
        config, settings, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    with flow_context():
        run = RunConfig.resolve(config)
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest)
        tokens = tokenize(corpus, run.settings.model, run.start)
        windows = filter_lengths(tokens, run.settings.filter)
        trained = train(run.order(corpus, tokens, windows))
        scored = evaluate(trained, corpus)
        registered = register(trained, scored)
        decision = promote(registered.version, corpus, run.settings.gate)
    return run_summary(
        trained, scored, registered, decision, download=files, ingest=corpus, tokenize=tokens, filter=windows
    )


@flow(persist_result=False)
def prepare(config: Config) -> dict[str, Any]:
    """The pipeline up to the training windows."""
    with flow_context():
        run = RunConfig.resolve(config)
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest)
        tokens = tokenize(corpus, run.settings.model, run.start)
        windows = filter_lengths(tokens, run.settings.filter)
    return {
        "counts": corpus.facts | windows.facts,
        "folders": {output.recipe.stage: str(output.path) for output in (corpus, tokens, windows)},
        "stages": stages(download=files, ingest=corpus, tokenize=tokens, filter=windows),
    }


@flow(name="train", persist_result=False)
def train_on_gpu(order: dict[str, Any]) -> State | None:
    """Carry out one training, and answer the test questions. `retrain` starts this, and reads both from the cache."""
    from spanflow.tasks.worker.early_evaluation import read_ahead
    from spanflow.tasks.worker.execute import train_here

    try:
        with flow_context():
            training = TrainSpec.model_validate(order)
            on_gpu = offload.announce_device()
            output = train_here(training, expects_gpu=True)
            read_ahead(training, output, on_gpu)
    except TerminationSignal:
        if not being_cancelled():
            raise
        return Cancelled(message="Cancelled. The same run will resume from its checkpoint.")
    return None


@flow(name="answer", persist_result=False)
def answer_on_gpu(jobs: list[dict[str, Any]]) -> None:
    """Answer questions into the cache, for a run on the cpu pool that would take too long over them."""
    with flow_context():
        offload.announce_device()
        for job in jobs:
            InferenceSpec.model_validate(job).carry_out()


@flow(persist_result=False)
def compare(a: str | int, b: str | int, data: Sources | None = None, name: str = DEFAULT_NAME) -> dict[str, Any]:
    """Compare two models question by question, and put the report in MLflow.

    Args:
        a: A version, an alias, or a file of predictions.
        b: The same. Differences are B minus A.
        data: The questions. By default, B's test set.
        name: The name in MLflow's registry.
    """
    from spanflow.tasks.commands.compare import compare

    with flow_context():
        summary, _ = compare(str(a), str(b), as_list(data), name, {}, offload.evaluate)
    low, high = summary["interval"]
    verdict = f"B against A: **{summary['verdict']}**, {summary['delta_f1']:+.2f} F1 ({low:+.2f} to {high:+.2f})."
    publish_artifact(
        "comparison", "Two models on the same questions", f"{verdict}\n\n[The report](<{summary['report']}>)"
    )
    return summary


@flow(persist_result=False)
def predict(
    data: Sources,
    out: str,
    model: str | int = "champion",
    name: str = DEFAULT_NAME,
    top_k: int = 1,
    abstain: bool = False,
    settings: Overrides | None = None,
) -> dict[str, Any]:
    """Answer files of questions, labelled or not.

    Args:
        data: The questions: paths or URLs.
        out: A path or an s3:// URL that ends in .json, .jsonl, .csv, .tsv, .xlsx or .parquet.
        model: A version, an alias or hf:NAME.
        name: The name in MLflow's registry.
        top_k: The most answers for each question.
        abstain: Whether an hf: reader may give no answer. A version knows for itself.
        settings: Your own column names, such as "ingest.columns.context=Body".
    """
    from spanflow.tasks.commands.predict import predict

    with flow_context():
        summary = predict(
            ModelRef.resolve(model, name), as_list(data), out, top_k, abstain, columns(settings), offload.predict
        )
    publish_artifact(
        "predictions", "What was answered", [{key: value for key, value in summary.items() if key != "errors"}]
    )
    if summary["errors"]:
        publish_artifact("bad-rows", "The rows that could not be answered", summary["errors"])
    return summary
