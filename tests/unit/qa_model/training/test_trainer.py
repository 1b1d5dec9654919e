import signal

import numpy as np
import pytest
import torch

from spanflow import Reader, SpanflowError
from spanflow.qa_model.files import read_json
from spanflow.qa_model.models import Affinity
from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training.schedule import Schedule
from spanflow.qa_model.training.validation import best_threshold
from tests.support.data import COLOURS, article, run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint, same_weights, trained


@pytest.fixture
def job(prepared, quick):
    return prepared("affinity", map(article, range(100)), quick | {"model.dropout": 0.2})


def test_the_curve_has_every_measure_and_the_loss_falls(job, tmp_path):
    facts = run_job(job, tmp_path / "out")
    curve = read_json(tmp_path / "out/curve.json")
    steps = [point for point in curve if "loss" in point]
    assert {"start_loss", "end_loss", "gradient_norm", "tokens_per_second", "learning_rate"} < set(steps[0])
    assert steps[-1]["loss"] < steps[0]["loss"] / 4
    assert (facts["batch_tokens"], facts["peak_learning_rate"], facts["step_kind"]) == (512, 0.03, "uncaptured")
    assert facts["steps"] == 40 and facts["best_validation_f1"] == curve[-1]["validation_f1"] == 100


def test_the_rate_warms_up_and_decays_within_whichever_budget_ends_first():
    budget = Schedule(TrainSettings(max_steps=100, max_minutes=1, learning_rate=1.0), 10**6, 1)
    assert [budget.spent(*at) for at in [(50, 7, 6), (10, 7, 30), (10, 7, 90)]] == [0.5, 0.5, 1]
    assert [budget.pace(at, 7, 0).learning_rate for at in (5, 10, 55, 100)] == pytest.approx([0.5, 1, 0.5, 0])


def test_a_minute_budget_ends_training(job, tmp_path):
    assert run_job(job, tmp_path / "out", max_minutes=1e-9)["steps"] == 1


def test_early_stopping_keeps_the_best_weights(job, tmp_path, monkeypatch):
    def spoil(module, inputs, logits):  # after the third epoch, the model points at nothing
        return logits * 0 if isinstance(module, Affinity) and not module.training and epochs[-1] >= 3 else None

    epochs = [0]
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *call: None if (x := spoil(*call)) is None else x.nan_to_num(-9)
    ):
        facts = run_job(job, tmp_path / "a", lambda progress: epochs.append(progress.epoch), epochs=50, max_steps=None)
    assert facts["best_step"] < facts["steps"] and epochs[-1] <= 5
    run_job(job, tmp_path / "b", epochs=50, max_steps=facts["best_step"])
    assert same_weights(trained(tmp_path / "a"), trained(tmp_path / "b"))


def test_a_loss_that_is_not_finite_makes_no_model(job, tmp_path):
    with pytest.raises(SpanflowError, match="not finite"):
        run_job(job, tmp_path / "out", learning_rate=1e37, clip=None)
    assert not (tmp_path / "out/bundle").exists()


def test_a_job_in_the_background_goes_on_through_ctrl_c(job, tmp_path):
    with on_sigint(signal.SIG_IGN):
        assert run_job(job, tmp_path / "out", ctrl_c_at_step_7)["steps"] == 40


@pytest.mark.parametrize("preset", ["affinity", "tiny"])
def test_ctrl_c_saves_a_checkpoint_and_resuming_ends_with_the_same_weights(prepared, quick, tmp_path, preset):
    job = prepared(preset, map(article, range(60)), {"model.dropout": 0.1, "train.max_steps": 12})
    run_job(job, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        run_job(job, tmp_path / "broken", ctrl_c_at_step_7)
    steps = []
    run_job(job, tmp_path / "broken", lambda progress: steps.append(progress.step))
    assert steps[0] in (7, 8, 9) and steps[-1] == 12
    assert same_weights(trained(tmp_path / "whole"), trained(tmp_path / "broken"))


def test_a_damaged_checkpoint_means_a_fresh_start(job, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/checkpoint.pt").write_bytes(b"PK\x03\x04 cut off")
    assert run_job(job, tmp_path / "out")["steps"] == 40


def memory_for(windows):
    def hook(module, inputs):
        if isinstance(module, Affinity) and len(inputs[0].questions) > windows:
            raise torch.OutOfMemoryError

    return torch.nn.modules.module.register_module_forward_pre_hook(hook)


def test_a_batch_too_large_for_memory_is_taken_in_pieces_to_the_same_effect(prepared, quick, tmp_path):
    job = prepared("affinity", map(article, range(100)), quick | {"train.max_steps": 5})
    run_job(job, tmp_path / "roomy")
    with memory_for(3):
        run_job(job, tmp_path / "tight")
    torch.testing.assert_close(trained(tmp_path / "roomy"), trained(tmp_path / "tight"), atol=1e-4, rtol=0)
    with memory_for(0), pytest.raises(SpanflowError, match="does not fit in GPU memory"):
        run_job(job, tmp_path / "none")


def test_the_threshold_is_fitted_where_scores_separate_however_far_from_zero():
    assert best_threshold(np.array([20.0, 22, 30, 31]), np.array([100, 100, -100, -100])) == 26
    assert best_threshold(np.array([1.0, 2]), np.array([-100, 100])) is None


def test_a_model_learns_to_abstain_and_its_bundle_remembers(prepared, quick, tmp_path):
    articles = [article(number) for number in range(150)]
    for paragraph in (each["paragraphs"][0] for each in articles[::2]):
        paragraph["context"] = " ".join(word for word in paragraph["context"].split() if word not in COLOURS)
        paragraph["qas"] = [each | {"answers": []} for each in paragraph["qas"]]
    run_job(prepared("affinity", articles, quick | {"train.max_steps": 80}), tmp_path / "out")
    reader = Reader.load(tmp_path / "out/bundle")
    answers = reader.answer_many(["Which colour?"] * 2, ["ball dern blue fist gomp.", "ball dern kund fist gomp."])
    assert [each.answer for each in answers] == ["blue", ""]


def test_a_checkpoint_from_another_kind_of_device_means_a_fresh_start(job, tmp_path):
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        run_job(job, tmp_path / "out", ctrl_c_at_step_7)
    path, steps = tmp_path / "out/checkpoint.pt", []
    torch.save(torch.load(path) | {"device": ["cuda", "shared"]}, path)
    run_job(job, tmp_path / "out", lambda progress: steps.append(progress.step))
    assert steps[0] == 1


SQUAD, FAST, ACCURATE = 13_500_000, 22_000_000, 355_000_000  # tokens, and parameters


@pytest.mark.parametrize(
    ("tokens", "parameters", "on_cuda", "changes", "batch", "rate", "epochs", "compiled"),
    [
        (SQUAD, FAST, False, {}, 2048, 1e-4, 2, False),
        (SQUAD, FAST, True, {}, 16384, 2.83e-4, 1, False),
        (SQUAD, ACCURATE, True, {}, 8192, 3e-5, 1, True),
        (SQUAD, ACCURATE, True, {"max_minutes": 0.5}, 8192, 3e-5, 1, False),
        (2_400_000, FAST, True, {}, 4000, 1.4e-4, 2, False),
        (48_000, ACCURATE, True, {}, 1500, 1.5e-5, 5, False),
        (
            SQUAD,
            FAST,
            True,
            {"batch_tokens": 999, "learning_rate": 0.5, "epochs": 3, "compile": True},
            999,
            0.5,
            3,
            True,
        ),
    ],
)
def test_what_is_unset_suits_the_device_and_the_data(
    tokens, parameters, on_cuda, changes, batch, rate, epochs, compiled
):
    budget = Schedule(TrainSettings(decay="none", warmup=0, **changes), tokens, parameters, on_cuda=on_cuda)
    per_epoch = tokens // batch
    assert (budget.batch_tokens, budget.steps(per_epoch) / per_epoch) == (batch, epochs)
    assert budget.pace(1, per_epoch, 0).learning_rate == pytest.approx(rate, rel=0.01)
    assert budget.repays_compiling(per_epoch) == compiled
