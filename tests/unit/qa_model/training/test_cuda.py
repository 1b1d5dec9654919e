"""What only a GPU can test. `make gpu` runs these."""

import signal
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

from spanflow import Reader
from spanflow.qa_model.devices import has_flash_attention
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES
from spanflow.qa_model.training.schedule import StepConfig
from tests.support.cuda import BATCHES, train_step_for, without_dropout
from tests.support.data import BUNDLES, article, run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint

pytestmark = pytest.mark.cuda
QUESTION = "Which colour?", "ball dern blue fist."


@pytest.fixture
def flash_gpu():
    if not has_flash_attention(torch.device("cuda")):
        pytest.skip("this GPU has no flash attention")


@pytest.mark.parametrize("family", [*sorted(PACKED_FAMILIES), "mpnet"])
@pytest.mark.parametrize("kind", ["uncaptured", "captured", "captured and compiled"])
def test_steps_give_the_losses_and_gradient_norms_of_the_cpu(family, kind, flash_gpu):
    torch.compiler.reset()
    model = Transformer(*without_dropout(family))
    on_cpu, on_gpu = train_step_for(deepcopy(model)), train_step_for(model.to("cuda"))
    if kind != "uncaptured":
        on_gpu.capture(BATCHES, compiled=kind != "captured")
    assert on_gpu.kind == (kind if family in PACKED_FAMILIES else "uncaptured")
    for rows in (BATCHES[3], BATCHES[9][:1], np.concatenate(BATCHES), BATCHES[0]):
        found = on_gpu.step(rows, StepConfig(1e-3)).cpu()
        torch.testing.assert_close(found, on_cpu.step(rows, StepConfig(1e-3)), atol=0, rtol=0.05)


def test_a_replay_never_waits_for_the_gpu(flash_gpu):
    train_step = train_step_for(Transformer(*without_dropout("bert")).to("cuda"))
    train_step.capture(BATCHES, compiled=False)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [train_step.step(rows, StepConfig(1e-3)) for rows in BATCHES]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert train_step.kind == "captured" and torch.stack(losses).isfinite().all()


@pytest.mark.parametrize("preset", ["bilinear", "affinity", "coattention", "tiny"])
def test_a_model_trained_on_cuda_answers_there_and_on_the_cpu(prepared, tmp_path, preset):
    changes = {"train.epochs": 20, "train.learning_rate": 1e-3 if preset == "tiny" else 1e-2}
    result = run_job(prepared(preset, map(article, range(100)), changes), tmp_path / "out", device="cuda")
    assert result.device == "cuda"
    for device in ("cuda", "cpu"):
        assert Reader.load(tmp_path / "out/bundle", device).answer(*QUESTION).answer == "blue"


@pytest.mark.parametrize("compiled", [False, True])
def test_a_captured_run_with_dropout_resumes(prepared, tmp_path, compiled, flash_gpu):
    changes = {"model.dropout": 0.1, "train.max_steps": 40, "train.compile": compiled}
    job = prepared("tiny", map(article, range(100)), changes)
    steps = []
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        run_job(job, tmp_path / "out", ctrl_c_at_step_7, device="cuda")
    result = run_job(job, tmp_path / "out", lambda state: steps.append(state.step), device="cuda")
    assert steps[0] > 6 and result.best_validation_f1 == 100
    assert result.step_kind == ("captured and compiled" if compiled else "captured")


def test_an_int8_reader_is_made_only_if_asked_for(prepared, tmp_path):
    for asked in (None, True):
        changes = {"ingest.validation": 0.3, "train.max_steps": 30, "model.int8": asked}
        run_job(prepared("tiny", map(article, range(400)), changes), tmp_path / str(asked), device="cuda")
        assert Reader.load(tmp_path / str(asked) / "bundle").describe()[0] == ("cpu, int8" if asked else "cuda")


def test_a_bundle_loads_offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    code = f"import spanflow; print(spanflow.Reader.load({str(BUNDLES / 'transformer')!r}).describe()[0])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cuda\n"


def test_a_run_with_dropout_goes_on_after_a_real_failure_to_capture(prepared, tmp_path, flash_gpu):
    def read_on_the_host(module, inputs, output):
        if isinstance(module, torch.nn.LayerNorm) and torch.cuda.is_current_stream_capturing():
            output.sum().item()

    job = prepared("tiny", map(article, range(100)), {"model.dropout": 0.1, "train.max_steps": 40})
    with torch.nn.modules.module.register_module_forward_hook(read_on_the_host):
        result = run_job(job, tmp_path / "out", device="cuda")
    assert (result.step_kind, result.best_validation_f1) == ("uncaptured", 100)
