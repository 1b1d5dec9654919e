"""Whatever breaks, the next run ends with the model that an unbroken one makes, registered once."""

import os
import signal
import subprocess

import pytest
import torch

from spanflow import SpanflowError
from spanflow.tasks.registry import champion, tracking
from spanflow.tasks.registry import versions as registry
from tests.support.data import UNTRAINED
from tests.support.runs import STAGES, Process, ran, same_weights, weights
from tests.support.servers import Outage, serving

DROPOUT = {"model.dropout": 0.2}
OFTEN = DROPOUT | {"train.checkpoint_seconds": 0}


def test_kill_9_in_every_stage_and_in_a_checkpoint_write(pipeline, home, tmp_path, monkeypatch):
    def kill_at(event, pattern, times=1):
        assert pipeline.spawn(OFTEN, (event, pattern, signal.SIGKILL, times)).died(), pattern

    for stage in STAGES[:4]:
        kill_at("open", rf"cache/{stage}/[^/]*partial/output/manifest")
    kill_at("open", r"\.checkpoint\.pt\.\d+\.partial', 'w", times=12)
    (checkpoint,) = home.glob("cache/checkpoint/*/checkpoint.pt")
    assert torch.load(checkpoint)["progress"]["step"] == 11
    kill_at("os.rename", r"checkpoint\.pt", times=5)
    assert torch.load(checkpoint)["progress"]["step"] == 15
    for stage in ("train", "evaluate"):
        kill_at("os.rename", rf"cache/{stage}/")
    kill_at("open", r"registry/artifacts/.*model\.safetensors")
    kill_at("import", r"evaluation\.gate")

    result = pipeline(OFTEN)
    assert (ran(result), result["version"], result["promoted"]) == (["promote"], 1, True)
    assert not list(home.glob("cache/**/*.partial")) and not checkpoint.exists()
    resumed = weights(1)
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "unbroken"))
    assert same_weights(resumed, weights(pipeline(DROPOUT)["version"]))


def test_sigterm_saves_a_checkpoint_first(pipeline, home):
    settings = {"train.max_steps": 100, "train.epochs": 100, "train.patience": None, "train.checkpoint_seconds": 0}
    run = pipeline.spawn(settings, ("os.rename", r"checkpoint\.pt", signal.SIGTERM, 3))
    run.process.join(120)
    (checkpoint,) = home.glob("cache/checkpoint/*/checkpoint.pt")
    assert run.process.exitcode and torch.load(checkpoint)["progress"]["step"] == 4
    assert ran(pipeline(settings)) == STAGES[4:]


def test_two_identical_runs_on_an_empty_workspace_both_finish_and_train_once(pipeline, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    results = list(map(Process.result, [pipeline.spawn(), pipeline.spawn()]))
    assert sorted(result["stages"]["train"] for result in results) == ["cached", "ran"]
    assert sorted(result["promoted"] for result in results) == [False, True]
    assert [version.number for version in registry.versions("spanflow")] == [1]


OUTAGES = {
    "training": "runs/create",
    "logging": "PUT .*mlflow-artifacts",
    "registering": "model-versions/create",
    "deciding": "log-parameter",
    "promoting": "registered-models/alias.*champion",
}


@pytest.mark.parametrize("moment", OUTAGES)
def test_mlflow_goes_down_while(pipeline, mlflow_server, monkeypatch, moment):
    outage = Outage(mlflow_server)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with serving(outage) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        pipeline(UNTRAINED, name=moment)
        outage.begins_at = OUTAGES[moment]
        with pytest.raises(SpanflowError, match="cannot be reached"):
            pipeline(name=moment)
        outage.end()
        result, listing = pipeline(name=moment), champion.overview(moment)
        with tracking.connected() as client:
            assert len(client.get_metric_history(result["run_id"], "loss")) == 40
    assert result["stages"]["train"] == "cached" and listing["champion"] == len(listing["versions"]) == 2
    assert [(each["version"], each["outcome"]) for each in listing["history"]] == [(1, "promoted"), (2, "promoted")]


def test_a_short_outage_is_waited_out(pipeline, mlflow_server, monkeypatch):
    forward, refused = Outage(mlflow_server), []

    def refuse_once(method, path, *rest):
        if path.endswith("model-versions/create") and not refused:
            refused.append(path)
            return 503, b""
        return forward(method, path, *rest)

    with serving(refuse_once) as url:
        env = {"MLFLOW_TRACKING_URI": url, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "SPANFLOW_RETRY_SECONDS": "[0.1]"}
        assert pipeline.spawn(env=env, name="patient").result()["promoted"] and refused


@pytest.mark.parametrize("stage", ["ingest", "checkpoint", "train"])
def test_the_disk_fills(pipeline, home, stage):
    folder = home / "cache" / stage
    folder.mkdir(parents=True)
    if os.geteuid() == 0 and subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", folder]).returncode == 0:
        try:
            with pytest.raises(SpanflowError, match=r"The disk that holds .* is full"):
                pipeline(OFTEN)
            assert not [path for path in folder.rglob("*") if path.is_file()]
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
    else:
        pytest.skip("mounting a small file system needs root")
    assert ran(pipeline(OFTEN)) == STAGES[1 if stage == "ingest" else 4 :]
