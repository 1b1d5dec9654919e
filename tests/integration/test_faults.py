"""Whatever breaks, the next run ends with the model that an unbroken one makes, registered once."""

import os
import signal
import subprocess

import pytest
import torch

from spanflow import SpanflowError
from spanflow.tasks.registry.versions import list_versions
from tests.support.runs import STAGES, Fault, ran, same_weights, weights

DROPOUT = {"model.dropout": 0.2}
SAVING_EVERY_STEP = DROPOUT | {"train.checkpoint_seconds": 0}


def test_kill_9_in_every_stage_and_in_a_checkpoint_write(pipeline, home, tmp_path, monkeypatch):
    def kill_at(event, pattern, nth=1):
        assert pipeline.spawn(SAVING_EVERY_STEP, Fault(event, pattern, nth=nth)).died(), pattern

    for stage in STAGES[:4]:
        kill_at("open", rf"cache/{stage}/[^/]*partial/output/manifest")
    kill_at("open", r"\.checkpoint\.pt\.\d+\.partial', 'w", nth=12)
    (checkpoint,) = home.glob("cache/checkpoint/*/checkpoint.pt")
    assert torch.load(checkpoint)["progress"]["step"] == 11
    kill_at("os.rename", r"checkpoint\.pt", nth=5)
    assert torch.load(checkpoint)["progress"]["step"] == 15
    for stage in ("train", "evaluate"):
        kill_at("os.rename", rf"cache/{stage}/")
    kill_at("open", r"registry/artifacts/.*model\.safetensors")
    kill_at("import", r"evaluation\.gate")

    result = pipeline(SAVING_EVERY_STEP)
    assert (ran(result), result["version"], result["promoted"]) == (["promote"], 1, True)
    assert not list(home.glob("cache/**/*.partial")) and not checkpoint.exists()
    resumed = weights(1)
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "unbroken"))
    assert same_weights(resumed, weights(pipeline(DROPOUT)["version"]))


def test_sigterm_saves_a_checkpoint_first(pipeline, home):
    settings = {"train.max_steps": 100, "train.epochs": 100, "train.patience": None, "train.checkpoint_seconds": 0}
    pipeline.seed()
    run = pipeline.spawn(settings, Fault("os.rename", r"checkpoint\.pt", signal.SIGTERM, nth=3))
    run.process.join(120)
    (checkpoint,) = home.glob("cache/checkpoint/*/checkpoint.pt")
    assert run.process.exitcode and torch.load(checkpoint)["progress"]["step"] == 4
    assert ran(pipeline(settings)) == STAGES[4:]


def test_two_identical_runs_on_an_empty_workspace_both_finish_and_train_once(pipeline, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    runs = [pipeline.spawn(), pipeline.spawn()]
    results = [run.result() for run in runs]
    assert sorted(result["stages"]["train"] for result in results) == ["cached", "ran"]
    assert sorted(result["promoted"] for result in results) == [False, True]
    assert [version.number for version in list_versions("spanflow")] == [1]


@pytest.mark.parametrize("stage", ["ingest", "checkpoint", "train"])
def test_the_disk_fills(pipeline, home, stage):
    folder = home / "cache" / stage
    folder.mkdir(parents=True)
    if os.geteuid() == 0 and subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", folder]).returncode == 0:
        try:
            with pytest.raises(SpanflowError, match=r"The disk that holds .* is full"):
                pipeline(SAVING_EVERY_STEP)
            assert not [path for path in folder.rglob("*") if path.is_file()]
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
    else:
        pytest.skip("mounting a small file system needs root")
    assert ran(pipeline(SAVING_EVERY_STEP)) == STAGES[1 if stage == "ingest" else 4 :]
