"""The register stage. The version is made last, so that one that exists has all its files, settings and scores."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.files import read_json
from spanflow.tasks import registry, tracking
from spanflow.tasks.answers import Exam, side
from spanflow.tasks.cache import Output
from spanflow.tasks.history import History
from spanflow.tasks.pyfunc import save_pyfunc
from spanflow.tasks.registry import Version
from spanflow.tasks.stage import stage
from spanflow.tasks.train import Trained
from spanflow.tasks.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    version: Version
    cached: bool


@stage("register", patient=True)
def register(trained: Trained, scored: Output) -> Registered:
    """Make the model a version in MLflow, unless its training key is there already."""
    order, scores = trained.order, scored.facts["scores"]
    with Workspace().lock(f"register-{order.name}"), tracking.connected() as client:
        if version := order.registered():
            return Registered(version, cached=True)
        run_id = tracking.run_for(client, order.name, order.key, order.params(), trained.model.digest)
        _log_numbers(client, run_id, trained, scored)
        _log_files(client, run_id, trained, scored)
        client.set_terminated(run_id)

        History.create(client, order.name)
        tags = {
            "key": order.key,
            "bundle": trained.model.digest,
            "test": order.corpus.digest("test/"),
            "preset": order.preset,
            "made_from": order.made_from,
            **({"start": order.start.digest} if order.start else {}),
            "train_questions": order.corpus.facts["train_questions"],
            **{name: scores[name] for name in ("f1", "exact_match", "total")},
        }
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        mine = client.create_model_version(
            order.name, source, run_id, {f"spanflow.{k}": str(v) for k, v in tags.items()}
        )
        first = registry.with_key(order.name, order.key)
        assert first
        if twin := first.number != int(mine.version):  # an identical run on another host got there first
            client.delete_model_version(order.name, mine.version)
        log.info("register: %s.", first)
        return Registered(first, cached=twin)


def _log_numbers(client: MlflowClient, run_id: str, trained: Trained, scored: Output) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    assert trained.output
    order, facts = trained.order, trained.output.facts
    tracking.log_curve(client, run_id, read_json(trained.output.path / "curve.json"))
    everything = {
        **order.corpus.facts,
        **order.windows.facts,
        **facts,
        **scored.facts["scores"],
        **scored.facts["cost"],
    }
    tracking.log_metrics(client, run_id, [{k: v for k, v in everything.items() if isinstance(v, int | float)}])
    for name in ("device", "torch"):
        client.set_tag(run_id, f"spanflow.{name}", facts[name])
    sets = {
        part: Dataset(part, order.corpus.digest(f"{part}/"), "code", json.dumps({}))
        for part in ("train", "validation", "test")
    }
    client.log_inputs(
        run_id, [DatasetInput(each, [InputTag("mlflow.data.context", part)]) for part, each in sets.items()]
    )


def _log_files(client: MlflowClient, run_id: str, trained: Trained, scored: Output) -> None:
    from spanflow.qa_model.evaluation.plots import plot_histograms
    from spanflow.qa_model.evaluation.report import render

    assert trained.output
    order, exam = trained.order, Exam.at(trained.order.corpus.path / "test")
    histograms, curve = order.windows.path / "histograms.json", trained.output.path / "curve.json"
    described = replace(side(trained.model, exam), histograms=read_json(histograms), curve=read_json(curve))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_pyfunc(trained.output.path / "bundle", folder / "model")
        shutil.copytree(exam.folder, folder / "test")
        for path in (histograms, curve, scored.path / "results.parquet", order.corpus.path / "rejected.parquet"):
            shutil.copy(path, folder)
        (folder / "histograms.png").write_bytes(plot_histograms([described.histograms]))
        (folder / "report.html").write_text(render(exam.questions(), [described]), encoding="utf-8")
        client.log_artifacts(run_id, scratch)
