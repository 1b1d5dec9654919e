"""Training as a worker does it: its guards, the store, and torchrun."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch

import spanflow
from spanflow import Reader, SpanflowError
from spanflow.flows.config import RunConfig
from spanflow.qa_model import devices
from spanflow.qa_model.files import read_json
from spanflow.tasks.cache import local as cache
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.worker.early_evaluation import read_ahead
from spanflow.tasks.worker.execute import train_here
from tests.support.data import BUNDLES, UNTRAINED, colours
from tests.support.runs import ran, same_weights, weights
from tests.support.servers import Service, free_port, until


@pytest.fixture
def order(pipeline, cli, home):
    def make(changes=()):
        cli(*pipeline.command("prepare"))
        made = (cache.manifest_in(next(home.glob(f"cache/{stage}/*"))) for stage in ("ingest", "tokenize", "filter"))
        return RunConfig.parse({"model": "affinity", **pipeline.settings, **dict(changes)}).order(*made)

    return make


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="a GPU is present")
def test_a_gpu_worker_with_no_gpu_will_not_start_days_of_work_unasked(order):
    with pytest.raises(SpanflowError, match=r"finds no GPU, and its CPU would take \d+ hours"):
        train_here(order({"train.epochs": None, "train.max_steps": 10**8, "train.patience": None}), expects_gpu=True)
    with pytest.raises(SpanflowError, match="'cuda' was asked for"):
        train_here(order({"train.device": "cuda"}))


def test_a_worker_with_other_code_or_without_the_data_says_so(order, monkeypatch, tmp_path):
    stale = order()
    stale.recipe.code["spanflow.qa_model.training.loss"] = "0" * 32
    with pytest.raises(SpanflowError, match=r"differs .* in code in spanflow.qa_model.training.loss"):
        train_here(stale)
    fresh = order()
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "another"))
    with pytest.raises(SpanflowError, match="cannot find the output of ingest"):
        train_here(fresh)


def test_a_training_run_with_a_gpu_answers_all_that_the_gate_will_ask(pipeline, cli, home, tmp_path):
    options = {"model": "tiny", "settings": {"train.max_steps": 25}, "data": colours(tmp_path / "new.json", 100, 200)}
    spanflow.train(pipeline.data, model="tiny", settings=UNTRAINED)
    folders = cli("prepare", "--data", options["data"], "--model", "tiny", "--json")["folders"]
    order = RunConfig.parse({"model": "tiny", **options["settings"]}).order(
        *(cache.manifest_in(Path(each)) for each in folders.values())
    )
    read_ahead(order, train_here(order), on_gpu=True)
    answered = set(home.glob("cache/evaluate/*"))
    assert len(answered) == 4  # two models, on two test sets
    assert spanflow.train(**options)["promoted"] and set(home.glob("cache/evaluate/*")) == answered


def test_only_a_reader_that_a_gpu_would_speed_up_counts_for_one():
    sizes = {name: ModelRef.resolve(BUNDLES / name).gpu_parameters() for name in ("transformer", "int8", "affinity")}
    parameters = Reader.load(BUNDLES / "transformer").describe()[1]
    assert sizes == {"transformer": pytest.approx(parameters, rel=0.5), "int8": 0, "affinity": 0}


@pytest.mark.parametrize(("characters", "device"), [(1000, "cpu"), (10**12, "auto"), (None, "auto")])
def test_a_short_reading_does_not_start_a_gpu(monkeypatch, characters, device):
    asked = []
    monkeypatch.setattr(devices, "pick_device", lambda wanted: asked.append(wanted) or torch.device("cpu"))
    ModelRef.resolve(BUNDLES / "transformer").reader(characters=characters)
    assert asked == [device]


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
    return [
        [point["loss"] for point in read_json(path) if "loss" in point]
        for path in home.glob("cache/train/*/curve.json")
    ]


def test_two_nodes_with_no_shared_disk_match_the_loss_of_one_rank(pipeline, tmp_path, home, monkeypatch):
    pipeline()
    meet = f"--nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    monkeypatch.setenv("SPANFLOW_STORE", f"file://{tmp_path}/store")
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "head"))
    monkeypatch.setenv("SPANFLOW_TORCHRUN", f"{meet} --node-rank 0")
    second = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *meet.split(),
        "--node-rank",
        1,
        "-m",
        "spanflow.tasks.rank",
    ]
    with Service(second, tmp_path / "second", {"SPANFLOW_HOME": tmp_path / "second"}):
        pipeline()
    assert cache.manifest_in(next(tmp_path.glob("head/cache/train/*"))).facts["ranks"] == 2
    assert losses(tmp_path / "head")[0] == pytest.approx(losses(home)[0], abs=1e-3)


def test_two_ranks_stop_with_their_launcher_and_resume_to_the_same_weights(pipeline, tmp_path, home, monkeypatch):
    settings = {"model.dropout": 0.2, "train.max_steps": 300, "train.epochs": 999, "train.patience": None}
    monkeypatch.setenv("SPANFLOW_TORCHRUN", f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}")
    run = pipeline.spawn(settings | {"train.checkpoint_seconds": 0})
    (checkpoint,) = until(lambda: list(home.glob("cache/checkpoint/*/checkpoint.pt")))
    os.kill(run.process.pid, signal.SIGTERM)
    run.process.join(120)
    assert 0 < torch.load(checkpoint)["progress"]["step"] < 300
    resumed = weights(pipeline(settings)["version"])
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "unbroken"))
    assert same_weights(resumed, weights(pipeline(settings)["version"]))
