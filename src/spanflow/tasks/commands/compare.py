"""Two models, or files of their predictions, on the same questions: a summary, and a report that MLflow keeps."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats import Columns, read_predictions
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.evaluation import report, results
from spanflow.tasks.cache import local as cache
from spanflow.tasks.commands.evaluate import questions_to_score
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import EvalSet, model_report
from spanflow.tasks.registry.versions import Version


def _contender(text: str, name: str) -> ModelRef | Path:
    path = Path(text).expanduser()
    return path if path.is_file() or text.lower().endswith((".json", ".json.gz")) else ModelRef.resolve(text, name)


def _exam(contenders: Sequence[ModelRef | Path], data: Sequence[str], columns: Columns, scratch: Path) -> EvalSet:
    if data:
        questions_to_score(data, columns).kept.write(scratch)
        return EvalSet.at(scratch)
    for contender in reversed(contenders):
        if isinstance(contender, ModelRef) and isinstance(contender.source, Version):
            return EvalSet.at(contender.source.download("test", scratch))
    raise SpanflowError("Neither side is a registered version with a test set of its own, so give one with --data.")


def compare(
    a: str,
    b: str,
    data: Sequence[str],
    name: str,
    columns: Columns,
    offload: Callable[[Sequence[ModelRef], EvalSet], object] | None = None,
) -> tuple[dict[str, Any], str]:
    """The summary and the report. Without `data`, the questions are B's test set, or failing that A's.

    `offload` may have the models' answers put in the cache by another machine.
    """
    contenders = [_contender(text, tracking.check_name(name)) for text in (a, b)]
    with tempfile.TemporaryDirectory() as scratch:
        exam = _exam(contenders, data, columns, Path(scratch))
        if offload:
            offload([each for each in contenders if isinstance(each, ModelRef)], exam)
        questions, sides = exam.questions(), []
        for contender in contenders:
            if isinstance(contender, Path):
                table = results.of_predictions(questions, read_predictions(contender))
                sides.append(report.ModelReport(contender.name.removesuffix(".json"), table))
            else:
                with cache.leased():
                    sides.append(model_report(contender, exam))
    summary = report.comparison(*sides)
    page = report.render(questions, sides, summary)

    with tracking.connected() as client:
        labels = {"a": sides[0].label, "b": sides[1].label, "verdict": summary["verdict"]}
        title = f"compare {labels['a']} with {labels['b']}"
        run = client.create_run(tracking.experiment(client, name), tags=labels, run_name=title).info
        tracking.log_metrics(client, run.run_id, [{key: summary[key] for key in ("delta_f1", "f1_a", "f1_b", "p")}])
        client.log_text(run.run_id, page, "report.html")
        client.set_terminated(run.run_id)
        in_browser = f"{client.tracking_uri}/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts"
    where = in_browser if in_browser.startswith("http") else f"{run.artifact_uri}/report.html"
    return {**summary, "run_id": run.run_id, "report": redact(where)}, page
