"""The flows that train, compare and answer. `retrain` is the whole pipeline, and the place to start reading."""

from typing import Any

from prefect import flow
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled, State

from spanflow import DEFAULT_NAME, EXTRACT_MIN_SCORE
from spanflow.flows.config import Config, RunConfig, Sources, as_list, merge_config
from spanflow.flows.context import announce_failure, flow_context, is_being_cancelled
from spanflow.flows.summary import publish_bad_rows, run_summary, stage_states
from spanflow.qa_model.overrides import Overrides, column_overrides
from spanflow.tasks.download import download
from spanflow.tasks.evaluate import evaluate
from spanflow.tasks.prepare import filter_lengths, ingest, require_slice_columns, tokenize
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
        model: A preset: tiny, fast, accurate, bilinear, affinity or coattention. By default it suits the data.
        name: The name in MLflow's registry.
        settings: Changes such as "train.epochs=3". Each leaves the others as they are.
        start_from: A trained model to warm-start from: champion, a version or hf:NAME.
        mix: Earlier data, some of which is mixed in so that it is not forgotten.
        config: What `spanflow deploy --config` stored. The parameters above are laid over it.
    """
    config = merge_config(
        config, settings, data=data, eval=eval, model=model, name=name, start_from=start_from, mix=mix
    )
    with flow_context():
        run = RunConfig.resolve(config)
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest, run.name, run.parents)
        require_slice_columns(corpus, run.settings.gate)
        run = run.with_start_for(corpus)
        tokens = tokenize(corpus, run.settings.model, run.init_from)
        windows = filter_lengths(tokens, run.settings.filter)
        trained = train(run.train_spec(corpus, tokens, windows))
        evaluation = evaluate(trained)
        registration = register(trained, evaluation)
        decision = promote(registration.version, corpus, run.settings.gate)
        stages = stage_states(download=files, ingest=corpus, tokenize=tokens, filter=windows)
        return run_summary(trained, evaluation, registration, decision, stages)


@flow(persist_result=False)
def prepare(config: Config) -> dict[str, Any]:
    """Run the pipeline up to the training windows, and train nothing."""
    with flow_context():
        run = RunConfig.resolve(config)
        files = download(run.data, run.eval, run.mix)
        corpus = ingest(files, run.settings.ingest, run.name, run.parents)
        require_slice_columns(corpus, run.settings.gate)
        run = run.with_start_for(corpus)
        tokens = tokenize(corpus, run.settings.model, run.init_from)
        windows = filter_lengths(tokens, run.settings.filter)
    return {
        "counts": corpus.metadata | windows.metadata,
        "from": run.init_from.label if run.init_from else None,
        "folders": {output.key.stage: str(output.path) for output in (corpus, tokens, windows)},
        "stages": stage_states(download=files, ingest=corpus, tokenize=tokens, filter=windows),
    }


@flow(name="train", persist_result=False)
def train_on_gpu(order: dict[str, Any]) -> State | None:
    """Do one training for `retrain`, and answer its test questions. Both results go to the cache.

    Args:
        order: What to train: a TrainSpec, as JSON.
    """
    from spanflow.tasks.worker.early_evaluation import evaluate_early
    from spanflow.tasks.worker.execute import train_here

    try:
        with flow_context():
            spec = TrainSpec.from_json(order)
            device = offload.publish_pool_device()
            output = train_here(spec, expects_gpu=True)
            evaluate_early(spec, output, has_gpu=device != "cpu")
    except TerminationSignal:
        # The trainer holds SIGTERM back until it has saved a checkpoint, so Prefect would take this for a crash.
        if not is_being_cancelled():
            raise
        return Cancelled(message="Cancelled. The same run will resume from its checkpoint.")
    return None


@flow(name="answer", persist_result=False)
def answer_on_gpu(jobs: list[dict[str, Any]]) -> None:
    """Answer questions into the cache, for a run on the cpu pool that would take too long over them."""
    with flow_context():
        offload.publish_pool_device()
        for job in jobs:
            InferenceSpec.model_validate(job).run()


@flow(persist_result=False)
def compare(a: str | int, b: str | int, data: Sources | None = None, name: str = DEFAULT_NAME) -> dict[str, Any]:
    """Compare two models question by question, and put the report in MLflow.

    Args:
        a: A version, an alias, or a file of predictions.
        b: The same. Differences are B minus A.
        data: The questions. By default, B's test set.
        name: The name in MLflow's registry.
    """
    from spanflow.tasks.commands.compare import compare, headline

    with flow_context():
        summary, _ = compare(str(a), str(b), data=as_list(data), name=name, columns={}, offload=offload.evaluate)
    verdict = headline(summary)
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
    min_score: float = 0.0,
    docs: Sources | None = None,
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
        min_score: From 0 to 1. An answer that scores less is left empty.
        docs: Documents to find the answers in: paths or URLs. The questions then need no passages.
    """
    from spanflow.tasks.commands.predict import predict

    with flow_context():
        summary = predict(
            ModelRef.resolve(model, name),
            sources=as_list(data),
            out=out,
            top_k=top_k,
            abstain=abstain,
            min_score=min_score,
            columns=column_overrides(settings),
            offload=offload.predict,
            docs=as_list(docs),
        )
    counts = {key: value for key, value in summary.items() if key not in ("errors", "unreadable")}
    publish_artifact("predictions", "What was answered", [counts])
    publish_bad_rows(summary)
    _publish_unreadable(summary)
    return summary


@flow(persist_result=False, on_failure=[announce_failure], on_crashed=[announce_failure])
def extract(
    docs: Sources,
    fields: str | dict[str, str],
    out: str,
    model: str | int = "champion",
    name: str = DEFAULT_NAME,
    min_score: float = EXTRACT_MIN_SCORE,
    read_all: bool = False,
) -> dict[str, Any]:
    """Make a table with a row for each document and a column for each field. Only what is new is read.

    Args:
        docs: The documents: paths or URLs.
        fields: Each column's name and its question, or the path or URL of a YAML file that has them.
        out: A path or an s3:// URL that ends in .xlsx, .csv, .tsv, .parquet or .jsonl.
        model: A version, an alias or hf:NAME.
        name: The name in MLflow's registry.
        min_score: From 0 to 1. An answer that scores less is left blank.
        read_all: Whether to read every window of a long document, and not only those that rank highest.
    """
    from spanflow.tasks.commands.extract import extract

    with flow_context():
        summary = extract(model, docs, fields, out, min_score, name, read_all)
    filled = [
        {"field": field, "filled": count, "of": summary["documents"]} for field, count in summary["filled"].items()
    ]
    publish_artifact("extracted", "How many documents gave each field", filled)
    _publish_unreadable(summary)
    return summary


def _publish_unreadable(summary: dict[str, Any]) -> None:
    rows = [{"file": file, "reason": reason} for file, reason in summary.get("unreadable", {}).items()]
    if rows:
        publish_artifact("unreadable-documents", "The documents that could not be read whole", rows)
