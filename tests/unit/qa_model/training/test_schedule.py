import pytest

from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training.schedule import Schedule, StepConfig

SQUAD_TOKENS = 13_500_000
FAST = 22_000_000  # parameters
ACCURATE = 355_000_000
ALL_SET = {"batch_tokens": 999, "learning_rate": 0.5, "epochs": 3, "compile": True}


def test_the_rate_warms_up_and_decays_within_whichever_budget_ends_first():
    settings = TrainSettings(max_steps=100, max_minutes=1, learning_rate=1.0)
    schedule = Schedule(settings, epoch_tokens=10**6, questions=10**5, parameters=1)
    assert schedule.fraction_done(step=50, steps_per_epoch=7, seconds=6) == 0.5
    assert schedule.fraction_done(step=10, steps_per_epoch=7, seconds=30) == 0.5
    assert schedule.fraction_done(step=10, steps_per_epoch=7, seconds=90) == 1
    rates = [schedule.step_config(step, steps_per_epoch=7, seconds=0).learning_rate for step in (5, 10, 55, 100)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0])


def test_only_a_run_that_is_short_of_time_takes_shortcuts():
    def config(step, seconds, parameters=1, **changes):
        settings = TrainSettings(**{"max_steps": 1000, "max_minutes": 1, "decay": "none"} | changes)
        schedule = Schedule(settings, epoch_tokens=10**6, questions=10**5, parameters=parameters)
        return schedule.step_config(step, steps_per_epoch=100, seconds=seconds)

    assert config(step=500, seconds=29) == StepConfig(1e-4)
    assert config(step=500, seconds=9999, max_minutes=None) == StepConfig(1e-4)
    assert config(step=50, seconds=24) == StepConfig(pytest.approx(2e-4), sample_backprop=True, crop=True)
    after_two_epochs = config(step=250, seconds=24)
    assert after_two_epochs.sample_backprop and not after_two_epochs.crop
    assert config(step=1, seconds=31) == StepConfig(3e-4, sample_backprop=True, crop=False)
    assert config(step=1, seconds=30, shortcuts=False, learning_rate=1e-5) == StepConfig(1e-5)
    assert config(step=1, seconds=30, parameters=10**8).learning_rate == 1e-4


@pytest.mark.parametrize(("minutes", "tokens", "has_time"), [(10, 1e5, True), (10, 2e6, False), (None, 2e6, True)])
def test_a_budget_in_minutes_is_not_spent_on_validating_long_documents(minutes, tokens, has_time):
    schedule = Schedule(TrainSettings(max_minutes=minutes), epoch_tokens=10**7, questions=10**5, parameters=10**7)
    assert schedule.has_time_to_validate(tokens, step=300, seconds=100) == has_time


@pytest.mark.parametrize(
    ("tokens", "parameters", "on_cuda", "changes", "batch", "rate", "epochs", "compiled"),
    [
        (SQUAD_TOKENS, FAST, False, {}, 2048, 1e-4, 2, False),
        (SQUAD_TOKENS, FAST, True, {}, 16384, 2.83e-4, 1, False),
        (SQUAD_TOKENS, ACCURATE, True, {}, 8192, 3e-5, 1, True),
        (SQUAD_TOKENS, ACCURATE, True, {"max_minutes": 0.5}, 8192, 3e-5, 1, False),
        (2_400_000, FAST, True, {}, 4000, 1.4e-4, 2, False),
        (48_000, ACCURATE, True, {}, 1500, 1.5e-5, 5, False),
        (SQUAD_TOKENS, FAST, True, ALL_SET, 999, 0.5, 3, True),
    ],
)
def test_what_is_unset_suits_the_device_and_the_data(
    tokens, parameters, on_cuda, changes, batch, rate, epochs, compiled
):
    settings = TrainSettings(decay="none", warmup=0, **changes)
    schedule = Schedule(settings, epoch_tokens=tokens, questions=tokens // 160, parameters=parameters, on_cuda=on_cuda)
    steps_per_epoch = tokens // batch
    assert schedule.batch_tokens == batch
    assert schedule.total_steps(steps_per_epoch) == epochs * steps_per_epoch
    assert schedule.step_config(1, steps_per_epoch, seconds=0).learning_rate == pytest.approx(rate, rel=0.01)
    assert schedule.worth_compiling(steps_per_epoch) == compiled


def test_a_batch_has_room_for_a_few_questions_on_long_documents():
    schedule = Schedule(TrainSettings(), epoch_tokens=840_000, questions=1000, parameters=1, warm_start=True)
    assert schedule.batch_tokens == 4 * 840
