"""The register stage. The version is made last, so that one that exists has all its files, settings and scores."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.files import read_json, write_json
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.history import History
from spanflow.tasks.registry.predictions import EvalSet, model_report
from spanflow.tasks.registry.versions import Version
from spanflow.tasks.serving.pyfunc import save_pyfunc
from spanflow.tasks.stage import stage
from spanflow.tasks.train import Trained
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    version: Version
    cached: bool


@stage("register", retry=True)
def register(trained: Trained, scored: StageOutput) -> Registered:
    """Make the model a version in MLflow, unless its training key is there already."""
    plan, scores = trained.plan, scored.facts["scores"]
    with Workspace().lock(f"register-{plan.name}"), tracking.connected() as client:
        if version := plan.registered():
            return Registered(version, cached=True)
        run_id = tracking.run_for(client, plan.name, plan.key, plan.params(), trained.model.digest)
        _log_numbers(client, run_id, trained, scored)
        _log_files(client, run_id, trained, scored)
        client.set_terminated(run_id)

        History.create(client, plan.name)
        tags = {
            **plan.tags(),
            "bundle": trained.model.digest,
            **{name: scores[name] for name in ("f1", "exact_match", "total")},
        }
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        mine = client.create_model_version(
            plan.name, source, run_id, {registry.TAG + k: str(v) for k, v in tags.items()}
        )
        first = registry.with_key(plan.name, plan.key)
        assert first
        if twin := first.number != int(mine.version):  # an identical run on another host got there first
            client.delete_model_version(plan.name, mine.version)
        log.info("register: %s.", first)
        return Registered(first, cached=twin)


def _log_numbers(client: MlflowClient, run_id: str, trained: Trained, scored: StageOutput) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    assert trained.output
    plan, facts = trained.plan, trained.output.facts
    tracking.log_curve(client, run_id, read_json(trained.output.path / "curve.json"))
    everything = {**plan.counts(), **facts, **scored.facts["scores"], **scored.facts["cost"]}
    tracking.log_metrics(client, run_id, [{k: v for k, v in everything.items() if type(v) in (int, float)}])
    for name in facts.keys() & {"device", "step_kind", "torch"}:
        client.set_tag(run_id, registry.TAG + name, facts[name])
    sets = {
        part: Dataset(part, plan.corpus.digest(f"{part}/"), "code", json.dumps({}))
        for part in ("train", "validation", "test")
    }
    client.log_inputs(
        run_id, [DatasetInput(each, [InputTag("mlflow.data.context", part)]) for part, each in sets.items()]
    )


def _log_files(client: MlflowClient, run_id: str, trained: Trained, scored: StageOutput) -> None:
    from spanflow.qa_model.evaluation.report import plot_histograms, render

    assert trained.output
    plan, exam = trained.plan, EvalSet.at(trained.plan.corpus.path / "test")
    lengths, curve = plan.histograms(), trained.output.path / "curve.json"
    histograms = read_json(lengths) if lengths else {}
    described = replace(model_report(trained.model, exam), histograms=histograms, curve=read_json(curve))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_pyfunc(trained.output.path / "bundle", folder / "model")
        shutil.copytree(exam.folder, folder / "test")
        for path in (curve, scored.path / "results.parquet", plan.corpus.path / "rejected.parquet"):
            shutil.copy(path, folder)
        write_json(folder / "histograms.json", histograms)
        if histograms:
            (folder / "histograms.png").write_bytes(plot_histograms([histograms]))
        (folder / "report.html").write_text(render(exam.questions(), [described]), encoding="utf-8")
        client.log_artifacts(run_id, scratch)
