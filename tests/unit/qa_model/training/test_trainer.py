import signal
from functools import partial

import pytest
import torch

from spanflow import Reader, SpanflowError
from spanflow.qa_model.files import read_json
from spanflow.qa_model.models import Affinity
from tests.support.data import COLOURS, article, run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint, same_weights, trained


@pytest.fixture
def job(affinity_job):
    return affinity_job


def test_the_curve_has_every_measure_and_the_loss_falls(job, tmp_path):
    result = run_job(job, tmp_path / "out")
    curve = read_json(tmp_path / "out/curve.json")
    steps = [point for point in curve if "loss" in point]
    assert {"start_loss", "end_loss", "gradient_norm", "tokens_per_second", "learning_rate"} < set(steps[0])
    assert steps[-1]["loss"] < steps[0]["loss"] / 4
    assert (result.batch_tokens, result.peak_learning_rate, result.step_kind) == (512, 0.03, "uncaptured")
    assert result.steps == 40 and result.best_validation_f1 == curve[-1]["validation_f1"] == 100


def test_a_minute_budget_ends_training(job, tmp_path):
    assert run_job(job, tmp_path / "out", max_minutes=1e-9).steps == 1


def test_early_stopping_keeps_the_best_weights(job, tmp_path):
    epochs = [0]

    def spoil(module, inputs, logits):
        """After the third epoch, the model gives every token the same logit when it is validated."""
        if isinstance(module, Affinity) and not module.training and epochs[-1] >= 3:
            return (logits * 0).nan_to_num(-9)
        return logits

    with torch.nn.modules.module.register_module_forward_hook(spoil):
        result = run_job(job, tmp_path / "a", lambda state: epochs.append(state.epoch), epochs=50, max_steps=None)
    assert result.best_step < result.steps and epochs[-1] <= 5
    run_job(job, tmp_path / "b", epochs=50, max_steps=result.best_step)
    assert same_weights(trained(tmp_path / "a"), trained(tmp_path / "b"))


def test_a_loss_that_is_not_finite_makes_no_model(job, tmp_path):
    with pytest.raises(SpanflowError, match="not finite"):
        run_job(job, tmp_path / "out", learning_rate=1e37, clip=None)
    assert not (tmp_path / "out/bundle").exists()


def test_a_job_in_the_background_goes_on_through_ctrl_c(job, tmp_path):
    with on_sigint(signal.SIG_IGN):
        assert run_job(job, tmp_path / "out", ctrl_c_at_step_7, max_steps=10).steps == 10


def test_a_run_that_dies_after_an_epoch_resumes_from_that_epoch(job, tmp_path):
    def die(state):
        if state.epoch == 1:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_job(job, tmp_path / "out", die)
    epochs = []
    run_job(job, tmp_path / "out", lambda state: epochs.append(state.epoch))
    assert epochs[0] == 1


@pytest.mark.parametrize("preset", ["affinity", "tiny"])
def test_ctrl_c_saves_a_checkpoint_and_resuming_ends_with_the_same_weights(tmp_path, preset, request):
    train = partial(run_job, request.getfixturevalue(f"{preset}_job"), max_steps=12)
    train(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        train(tmp_path / "broken", ctrl_c_at_step_7)
    steps = []
    train(tmp_path / "broken", lambda state: steps.append(state.step))
    assert steps[0] in (7, 8, 9) and steps[-1] == 12
    assert same_weights(trained(tmp_path / "whole"), trained(tmp_path / "broken"))


def test_a_damaged_checkpoint_means_a_fresh_start(job, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/checkpoint.pt").write_bytes(b"PK\x03\x04 cut off")
    assert run_job(job, tmp_path / "out", max_steps=3).steps == 3


def memory_for(windows):
    """Run out of memory on any batch of more windows than this."""

    def hook(module, inputs):
        if isinstance(module, Affinity) and len(inputs[0].questions) > windows:
            raise torch.OutOfMemoryError

    return torch.nn.modules.module.register_module_forward_pre_hook(hook)


def test_a_batch_too_large_for_memory_is_split_to_the_same_effect(prepared, quick, tmp_path):
    job = prepared("affinity", map(article, range(100)), quick | {"train.max_steps": 5})
    run_job(job, tmp_path / "roomy")
    with memory_for(3):
        run_job(job, tmp_path / "tight")
    torch.testing.assert_close(trained(tmp_path / "roomy"), trained(tmp_path / "tight"), atol=1e-4, rtol=0)
    with memory_for(0), pytest.raises(SpanflowError, match="does not fit in GPU memory"):
        run_job(job, tmp_path / "none")


def test_a_model_learns_to_abstain_and_its_bundle_remembers(prepared, quick, tmp_path):
    articles = [article(number) for number in range(150)]
    for unanswerable in articles[::2]:
        paragraph = unanswerable["paragraphs"][0]
        paragraph["context"] = " ".join(word for word in paragraph["context"].split() if word not in COLOURS)
        paragraph["qas"] = [qa | {"answers": []} for qa in paragraph["qas"]]
    run_job(prepared("affinity", articles, quick | {"train.max_steps": 80}), tmp_path / "out")
    reader = Reader.load(tmp_path / "out/bundle")
    answers = reader.answer_many(["Which colour?"] * 2, ["ball dern blue fist gomp.", "ball dern kund fist gomp."])
    assert [answer.answer for answer in answers] == ["blue", ""]


def test_a_checkpoint_from_another_kind_of_device_means_a_fresh_start(job, tmp_path):
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        run_job(job, tmp_path / "out", ctrl_c_at_step_7, max_steps=10)
    path = tmp_path / "out/checkpoint.pt"
    steps = []
    torch.save(torch.load(path) | {"device": ["cuda", "shared"]}, path)
    run_job(job, tmp_path / "out", lambda state: steps.append(state.step), max_steps=10)
    assert steps[0] == 1
