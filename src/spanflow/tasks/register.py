"""The register stage. The version is made last, so one that exists has all its files, settings and scores."""

from __future__ import annotations

import logging
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.qa_model.files import read_json, write_json
from spanflow.tasks.cache.outputs import Evaluation
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.history import History
from spanflow.tasks.registry.versions import TAG_PREFIX, Version, version_with_key
from spanflow.tasks.serving.pyfunc import save_pyfunc
from spanflow.tasks.stage import stage
from spanflow.tasks.train import TrainedModel
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registration:
    """The model's version in MLflow's registry."""

    version: Version
    cached: bool  # whether the version was there already


@stage("register", retry=True)
def register(trained: TrainedModel, evaluation: Evaluation) -> Registration:
    """Make the model a version in MLflow, unless one with its training key is there already."""
    spec = trained.spec
    with Workspace().lock(f"register-{spec.name}"), tracking.connect() as client:
        existing = spec.registered_version()
        if existing:
            return Registration(existing, cached=True)

        run_id = tracking.get_or_create_run(
            client, spec.name, key=spec.key.digest, params=spec.params(), weights=trained.model.digest
        )
        _log_metrics(client, run_id, trained, evaluation)
        _log_datasets(client, run_id, trained)
        _log_artifacts(client, run_id, trained, evaluation)
        client.set_terminated(run_id)
        History.create(client, spec.name)
        new_number = _create_version(client, run_id, trained, evaluation)

        # An identical run on another host may have registered meanwhile. The first version stands.
        first = version_with_key(spec.name, spec.key.digest)
        assert first
        is_duplicate = first.number != new_number
        if is_duplicate:
            client.delete_model_version(spec.name, str(new_number))
        log.info("register: %s.", first)
        return Registration(first, cached=is_duplicate)


def _log_metrics(client: MlflowClient, run_id: str, trained: TrainedModel, evaluation: Evaluation) -> None:
    assert trained.output
    tracking.log_curve(client, run_id, read_json(trained.output.path / "curve.json"))
    training = trained.output.metadata_dict()
    values = trained.spec.counts() | training | evaluation.metadata.scores | evaluation.metadata.cost
    numbers = {name: value for name, value in values.items() if type(value) in (int, float)}
    tracking.log_metrics(client, run_id, [numbers])
    for name in ("device", "step_kind", "torch"):
        if name in training:
            client.set_tag(run_id, TAG_PREFIX + name, training[name])


def _log_datasets(client: MlflowClient, run_id: str, trained: TrainedModel) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs = []
    for split in ("train", "validation", "test"):
        dataset = Dataset(name=split, digest=trained.spec.corpus.digest(f"{split}/"), source_type="code", source="{}")
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", split)]))
    client.log_inputs(run_id, inputs)


def _log_artifacts(client: MlflowClient, run_id: str, trained: TrainedModel, evaluation: Evaluation) -> None:
    """Everything that a version needs later goes into its run, so that it never depends on the cache."""
    from spanflow.qa_model.evaluation.report import ModelReport, plot_histograms, render

    assert trained.output
    corpus = trained.spec.corpus
    curve_file = trained.output.path / "curve.json"
    histograms = trained.spec.histograms()
    model_report = ModelReport(
        label=trained.model.label,
        results=evaluation.results(),
        cost=evaluation.metadata.cost,
        histograms=histograms,
        curve=read_json(curve_file),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_pyfunc(trained.output.path / "bundle", folder / "model")
        shutil.copytree(corpus.test_set.folder, folder / "test")
        for path in (curve_file, evaluation.results_file, corpus.rejected_file, corpus.path / SPLITS_FILE):
            shutil.copy(path, folder)
        write_json(folder / "histograms.json", histograms)
        if histograms:
            (folder / "histograms.png").write_bytes(plot_histograms([histograms]))
        html = render(corpus.test_set.questions(), [model_report])
        (folder / "report.html").write_text(html, encoding="utf-8")
        client.log_artifacts(run_id, scratch)


def _create_version(client: MlflowClient, run_id: str, trained: TrainedModel, evaluation: Evaluation) -> int:
    from spanflow.qa_model.evaluation.metrics import ABSTENTION_SCORES

    tags = trained.spec.tags() | {"bundle": trained.model.digest}
    scores = evaluation.metadata.scores
    for name in ("f1", "exact_match", "total", *ABSTENTION_SCORES):
        if scores.get(name) is not None:
            tags[name] = scores[name]
    created = client.create_model_version(
        trained.spec.name,
        source=f"{client.get_run(run_id).info.artifact_uri}/model",
        run_id=run_id,
        tags={TAG_PREFIX + name: str(value) for name, value in tags.items()},
    )
    return int(created.version)
