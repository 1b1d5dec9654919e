"""Training as a worker does it: its guards, the store, and torchrun."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch

from spanflow import SpanflowError
from spanflow.flows import local
from spanflow.flows.config import RunConfig
from spanflow.flows.embedded import prefect_server
from spanflow.flows.pipeline import train_on_gpu
from spanflow.qa_model.files import read_json
from spanflow.tasks.cache.outputs import Corpus, TokenizedCorpus, TrainingWindows, TrainOutput
from spanflow.tasks.worker.early_evaluation import evaluate_early
from spanflow.tasks.worker.execute import train_here
from tests.support.data import UNTRAINED, colours
from tests.support.runs import TRAINED, ran, same_weights, weights
from tests.support.servers import Service, free_port, until


def train_spec(arguments):
    """Prepare the data for these arguments of `spanflow.train`, and return the spec that a worker would be sent."""
    config = local.configured(None, **arguments)
    folders = local.run("pipeline.prepare", config)["folders"]
    return RunConfig.parse(config).train_spec(
        Corpus.read_manifest(Path(folders["ingest"])),
        TokenizedCorpus.read_manifest(Path(folders["tokenize"])),
        TrainingWindows.read_manifest(Path(folders["filter"])),
    )


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="a GPU is present")
def test_a_gpu_worker_with_no_gpu_will_not_start_days_of_work_unasked(pipeline):
    pipeline.seed(TRAINED)
    endless = {"train.epochs": None, "train.max_steps": 10**8, "train.patience": None}
    with pytest.raises(SpanflowError, match=r"finds no GPU, and its CPU would take \d+ hours"):
        train_here(train_spec(pipeline.arguments(endless)), expects_gpu=True)
    with pytest.raises(SpanflowError, match="'cuda' was asked for"):
        train_here(train_spec(pipeline.arguments({"train.device": "cuda", "train.seed": 1})))


def test_a_worker_with_other_code_or_without_the_data_says_so(pipeline, monkeypatch, tmp_path):
    spec = train_spec(pipeline.arguments())
    stale = spec.to_json()
    stale["key"]["code"]["spanflow.qa_model.training.loss"] = "0" * 32
    differs = r"differs .* in code in spanflow.qa_model.training.loss"
    with prefect_server(), pytest.raises(SpanflowError, match=differs):
        train_on_gpu(stale)
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "another"))
    with pytest.raises(SpanflowError, match="cannot find the output of ingest"):
        train_here(spec)


def test_a_training_run_with_a_gpu_answers_all_that_the_gate_will_ask(pipeline, home, tmp_path):
    pipeline(model="tiny", settings=UNTRAINED)
    options = {"model": "tiny", "settings": {"train.max_steps": 25}, "data": colours(tmp_path / "new.json", 100, 200)}
    spec = train_spec(options)
    evaluate_early(spec, train_here(spec), has_gpu=True)
    answered = set(home.glob("cache/evaluate/*"))
    assert len(answered) == 4  # two models, on two test sets
    assert pipeline(**options)["promoted"] and set(home.glob("cache/evaluate/*")) == answered


def test_a_damaged_or_half_written_mirror_is_rebuilt_and_mended(pipeline, tmp_path, monkeypatch):
    def on(host):
        monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / host))
        return ran(pipeline())

    monkeypatch.setenv("SPANFLOW_STORE", f"file://{tmp_path}/store")
    on("a")
    os.truncate(next(tmp_path.glob("store/tokenize/*/passages.parquet")), 10)
    next(tmp_path.glob("store/filter/*/manifest.json")).unlink()
    assert (on("b"), on("c")) == (["tokenize", "filter", "register", "promote"], ["register", "promote"])


def losses(home):
    (curve,) = home.glob("cache/train/*/curve.json")
    return [point["loss"] for point in read_json(curve) if "loss" in point]


def test_two_nodes_with_no_shared_disk_match_the_loss_of_one_rank(pipeline, tmp_path, home, monkeypatch):
    pipeline.seed(TRAINED)
    rendezvous = f"--nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    monkeypatch.setenv("SPANFLOW_STORE", f"file://{tmp_path}/store")
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "head"))
    monkeypatch.setenv("SPANFLOW_TORCHRUN", f"{rendezvous} --node-rank 0")
    torchrun = [sys.executable, "-m", "torch.distributed.run", *rendezvous.split()]
    second = [*torchrun, "--node-rank", 1, "-m", "spanflow.tasks.rank"]
    with Service(second, tmp_path / "second", {"SPANFLOW_HOME": tmp_path / "second"}):
        pipeline()
    assert TrainOutput.read_manifest(next(tmp_path.glob("head/cache/train/*"))).metadata.ranks == 2
    assert losses(tmp_path / "head") == pytest.approx(losses(home), abs=1e-3)


def test_two_ranks_stop_with_their_launcher_and_resume_to_the_same_weights(pipeline, tmp_path, home, monkeypatch):
    settings = {"model.dropout": 0.2, "train.max_steps": 300, "train.epochs": 999, "train.patience": None}
    monkeypatch.setenv("SPANFLOW_TORCHRUN", f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}")
    pipeline.seed()
    run = pipeline.spawn(settings | {"train.checkpoint_seconds": 0})
    (checkpoint,) = until(lambda: list(home.glob("cache/checkpoint/*/checkpoint.pt")))
    os.kill(run.process.pid, signal.SIGTERM)
    run.process.join(120)
    assert 0 < torch.load(checkpoint)["progress"]["step"] < 300
    resumed = weights(pipeline(settings)["version"])
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "unbroken"))
    assert same_weights(resumed, weights(pipeline(settings)["version"]))
