"""The register stage. The version is made last, so one that exists has all its files, settings and scores.

Its files go into a logged model, where they outlive the run. The run gets all but the pyfunc too, for people to see.
"""

from __future__ import annotations

import logging
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from spanflow.qa_model.data import SPLITS_FILE
from spanflow.qa_model.errors import is_disk_full
from spanflow.qa_model.files import read_json, write_json
from spanflow.tasks.cache.outputs import Evaluation
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.champion import shown_scores
from spanflow.tasks.registry.history import History
from spanflow.tasks.registry.tags import SHOWN_PREFIX, version_tags
from spanflow.tasks.registry.upgrade import fold_bookkeeping
from spanflow.tasks.registry.versions import MODEL_ARTIFACT, RUN_ARTIFACT, Version, list_versions, version_with_key
from spanflow.tasks.serving.pyfunc import save_pyfunc
from spanflow.tasks.stage import stage
from spanflow.tasks.train import TrainedModel
from spanflow.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import LoggedModel, Run

log = logging.getLogger(__name__)
_LOGGED_MODEL_NAME = "version"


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
        logged_model = _log_files(client, client.get_run(run_id), trained, evaluation)
        client.set_terminated(run_id)
        History.create(client, spec.name)
        fold_bookkeeping(client, spec.name)
        new_number = _create_version(client, logged_model, trained, evaluation)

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
            client.set_tag(run_id, SHOWN_PREFIX + name, training[name])


def _log_datasets(client: MlflowClient, run_id: str, trained: TrainedModel) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    inputs = []
    for split in ("train", "validation", "test"):
        dataset = Dataset(name=split, digest=trained.spec.corpus.digest(f"{split}/"), source_type="code", source="{}")
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", split)]))
    client.log_inputs(run_id, inputs)


def _log_files(client: MlflowClient, run: Run, trained: TrainedModel, evaluation: Evaluation) -> LoggedModel:
    """Store everything that a version needs later, so that it depends neither on the cache nor on its run."""
    assert trained.output
    logged_model = _get_or_create_logged_model(client, run, trained.spec.name)
    files = tracking.artifacts_at(client, logged_model.artifact_location)
    run_files = tracking.artifacts_at(client, run.info.artifact_uri)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_records(folder, trained, evaluation)
        try:
            run_files.log_artifacts(scratch)
            write_json(folder / RUN_ARTIFACT, {"params": run.data.params, "metrics": run.data.metrics})
            save_pyfunc(trained.output.path / "bundle", folder / MODEL_ARTIFACT)
            files.log_artifacts(scratch)
        except Exception as error:
            if is_disk_full(error):
                files.delete_artifacts()
                run_files.delete_artifacts()
            raise
    return client.finalize_logged_model(logged_model.model_id, "READY")


def _get_or_create_logged_model(client: MlflowClient, run: Run, name: str) -> LoggedModel:
    """The one that an interrupted registration of this run has left, or else a new one."""
    in_use = {version.tags.get("logged_model") for version in list_versions(name)}
    for logged_model in client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'"):
        if logged_model.name == _LOGGED_MODEL_NAME and logged_model.model_id not in in_use:
            return logged_model
    return client.create_logged_model(run.info.experiment_id, _LOGGED_MODEL_NAME, source_run_id=run.info.run_id)


def _write_records(folder: Path, trained: TrainedModel, evaluation: Evaluation) -> None:
    """Write the test set, the results, the splits, the curves and the report."""
    from spanflow.qa_model.evaluation.report import ModelReport, render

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
    shutil.copytree(corpus.test_set.folder, folder / "test")
    for path in (curve_file, evaluation.results_file, corpus.rejected_file, corpus.path / SPLITS_FILE):
        shutil.copy(path, folder)
    write_json(folder / "histograms.json", histograms)
    if histograms:
        (folder / "histograms.png").write_bytes(model_report.histograms_png)
    html = render(corpus.test_set.questions(), [model_report])
    (folder / "report.html").write_text(html, encoding="utf-8")


def _create_version(
    client: MlflowClient, logged_model: LoggedModel, trained: TrainedModel, evaluation: Evaluation
) -> int:
    scores = evaluation.metadata.scores
    tags = trained.spec.tags() | shown_scores(scores)
    tags |= {
        "total": scores["total"],
        "from": trained.spec.params().get("from"),
        "bundle": trained.model.digest,
        "logged_model": logged_model.model_id,
    }
    created = client.create_model_version(
        trained.spec.name,
        source=f"{logged_model.artifact_location}/{MODEL_ARTIFACT}",
        run_id=logged_model.source_run_id,
        model_id=logged_model.model_id,
        tags=version_tags(tags),
    )
    return int(created.version)
