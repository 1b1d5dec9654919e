"""The work of `spanflow compare`: two models, or files of their predictions, on the same questions."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats import Columns, read_predictions
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.traffic import Traffic, sample
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.evaluation import report, results
from spanflow.qa_model.evaluation.disagreement import AnswerPair, Disagreement
from spanflow.qa_model.evaluation.slices import own_slice_table, require_columns
from spanflow.qa_model.inference.rows import answer_rows, readable
from spanflow.tasks.cache.local import cache_lease
from spanflow.tasks.cache.outputs import EvalSet
from spanflow.tasks.commands.evaluate import questions_to_score
from spanflow.tasks.commands.suggest import read_traffic
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import model_report

Contender = ModelRef | Path  # a model, or a file of predictions
Offload = Callable[[Sequence[ModelRef], EvalSet], object]

_MAX_UNLABELLED = 2000  # a sample of this many gives the rate of disagreement to within about 2 points


def compare(
    a: str,
    b: str,
    data: Sequence[str],
    name: str,
    columns: Columns,
    offload: Offload | None = None,
    slices: Sequence[str] = (),
) -> tuple[dict[str, Any], str]:
    """Return the summary and the HTML report, which MLflow also keeps.

    Without `data`, the questions are B's test set, or failing that A's. `offload` may have another machine put the
    models' answers in the cache first. `slices` are columns of the data to group the questions by.

    If `data` is a server's log, or most of it has no labels, the summary is of the models' "disagreements".
    """
    tracking.check_name(name)
    contenders = [_resolve(a, name), _resolve(b, name)]
    traffic = read_traffic(data, columns, test=True)
    if traffic.has_served_requests or traffic.is_mostly_unlabelled():
        summary, html = _without_labels(contenders, traffic, slices)
        metrics = ["disagreement"]
    else:
        summary, html = _with_labels(contenders, data, columns, offload, slices)
        metrics = ["delta_f1", "f1_a", "f1_b", "p"]
    run_id, report_address = _log_to_mlflow(name, summary, metrics, html)
    return {**summary, "run_id": run_id, "report": redact(report_address)}, html


def headline(summary: dict[str, Any]) -> str:
    """The result of `compare` in one sentence of Markdown."""
    if "disagreements" in summary:
        return f"A and B **disagree on {summary['disagreement']:.1f}%** of {summary['total']:,} unlabelled questions."
    low, high = summary["interval"]
    return f"B against A: **{summary['verdict']}**, {summary['delta_f1']:+.2f} F1 ({low:+.2f} to {high:+.2f})."


def _with_labels(
    contenders: Sequence[Contender],
    data: Sequence[str],
    columns: Columns,
    offload: Offload | None,
    slices: Sequence[str],
) -> tuple[dict[str, Any], str]:
    with _test_set(contenders, data, columns) as test_set:
        questions = test_set.questions()
        own_slices = own_slice_table(questions, slices)
        if offload:
            offload([contender for contender in contenders if isinstance(contender, ModelRef)], test_set)
        reports = [_report(contender, test_set, questions) for contender in contenders]
    summary = report.comparison(reports[0], reports[1], own_slices)
    if not summary:
        learners = " or ".join(dict.fromkeys(side.label for side in reports if side.results["seen"].any()))
        raise SpanflowError(
            f"{learners} has learnt from the passages of all {len(questions):,} questions, so they cannot show which "
            "model is better. Give questions on other passages with --data."
        )
    return summary, report.render(questions, reports, summary)


def _without_labels(
    contenders: Sequence[Contender], traffic: Traffic, slices: Sequence[str]
) -> tuple[dict[str, Any], str]:
    a, b = contenders
    if not isinstance(a, ModelRef) or not isinstance(b, ModelRef):
        raise SpanflowError(
            "Most of these questions have no label, and without labels only two models can be compared, not a file "
            "of predictions. If the answers are in a column of another name, --set ingest.columns.answer=NAME."
        )
    readers = [a.reader(), b.reader()]
    rows = readable(readers, [traffic.rows[keys] for keys in sample(traffic.rows, _MAX_UNLABELLED)])
    if not rows:
        raise SpanflowError("Every question is too long for one of the models to read.")
    require_columns(QuestionSet([Question("", "", "", [], extras=row.extras) for row in rows]), slices)

    answers = [answer_rows(reader, rows, stage="compare") for reader in readers]
    pairs = [AnswerPair(row, traffic.times_asked(row), *given) for row, *given in zip(rows, *answers)]
    disagreement = Disagreement((a.label, b.label), pairs)
    counts = {"distinct": len(traffic.rows), "labelled": traffic.count_labelled(), "failed": len(traffic.unreadable)}
    summary = disagreement.summary(slices) | counts
    return summary, disagreement.render(summary)


def _resolve(text: str, name: str) -> Contender:
    path = Path(text).expanduser()
    if path.is_file() or text.lower().endswith((".json", ".json.gz")):
        return path
    return ModelRef.resolve(text, name)


@contextmanager
def _test_set(contenders: Sequence[Contender], data: Sequence[str], columns: Columns) -> Iterator[EvalSet]:
    if data:
        with tempfile.TemporaryDirectory() as scratch:
            questions_to_score(data, columns).kept.write(Path(scratch))
            yield EvalSet.from_folder(Path(scratch))
        return
    versions = [model.version for model in contenders if isinstance(model, ModelRef) and model.version]
    if not versions:
        raise SpanflowError("Neither side is a registered version with a test set of its own, so give one with --data.")
    with versions[-1].test_set() as test_set:
        yield test_set


def _report(contender: Contender, test_set: EvalSet, questions: QuestionSet) -> report.ModelReport:
    if isinstance(contender, Path):
        table = results.of_predictions(questions, read_predictions(contender))
        return report.ModelReport(label=contender.name.removesuffix(".json"), results=table)
    with cache_lease():
        return model_report(contender, test_set)


def _log_to_mlflow(name: str, summary: dict[str, Any], metrics: Sequence[str], html: str) -> tuple[str, str]:
    """Return the id of the comparison's run, and where its report can be opened. `metrics` are keys of the summary."""
    a = summary["a"]["label"]
    b = summary["b"]["label"]
    with tracking.connect() as client:
        run = client.create_run(
            tracking.get_or_create_experiment(client, name),
            tags={"a": a, "b": b, "verdict": summary.get("verdict", "no labels")},
            run_name=f"compare {a} with {b}",
        ).info
        tracking.log_metrics(client, run.run_id, [{metric: summary[metric] for metric in metrics}])
        client.log_text(run.run_id, html, "report.html")
        client.set_terminated(run.run_id)
    if client.tracking_uri.startswith("http"):
        return run.run_id, f"{client.tracking_uri}/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts"
    return run.run_id, f"{run.artifact_uri}/report.html"
