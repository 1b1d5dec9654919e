from functools import partial

import pytest

from spanflow.qa_model.files import read_json
from spanflow.qa_model.training.sweep_pruning import SweepPruner
from spanflow.qa_model.training.trainer import TrainState
from tests.support.data import run_job


def state_at(fraction_done, f1):
    return TrainState(fraction_done=fraction_done, best={"step": 1, "f1": f1, "reader_config": {}})


def test_each_rung_asks_for_one_validation():
    pruner = SweepPruner([10, 20, 30])
    assert not pruner.wants_validation(state_at(0.24, f1=10))
    state = state_at(0.25, f1=10)
    assert pruner.wants_validation(state)
    pruner.on_validation(state)
    assert not pruner.wants_validation(state)
    assert (pruner.rungs, pruner.pruned, state.finished) == ([10], False, False)


def test_a_step_that_passes_several_rungs_is_pruned_at_the_first_that_it_fails():
    pruner = SweepPruner([10, 20, 30])
    state = state_at(0.8, f1=15)
    pruner.on_validation(state)
    assert (pruner.rungs, pruner.pruned, state.finished) == ([15, 15], True, True)


def test_a_finished_run_is_recorded_at_every_rung_and_not_pruned():
    pruner = SweepPruner([10, 20, 30])
    pruner.on_validation(state_at(1.0, f1=5))
    assert (pruner.rungs, pruner.pruned) == ([5, 5, 5], False)


def test_a_resumed_trial_keeps_its_rungs_and_is_pruned_where_it_would_have_been(affinity_job, tmp_path):
    train = partial(run_job, affinity_job, prune_thresholds=[0, 0, 101], max_steps=16, checkpoint_seconds=0)

    def crash_after_the_first_rung(state):
        if state.step == 5:
            raise InterruptedError

    def validated_steps(out):
        return [point["step"] for point in read_json(out / "curve.json") if "validation_f1" in point]

    whole = train(tmp_path / "whole")
    with pytest.raises(InterruptedError):
        train(tmp_path / "broken", crash_after_the_first_rung)
    resumed = train(tmp_path / "broken")
    for result in (whole, resumed):
        assert (result.pruned, result.steps, len(result.rungs)) == (True, 12, 3)
    assert resumed.rungs == whole.rungs
    # A rung that was forgotten would be validated again at step 6.
    assert validated_steps(tmp_path / "broken") == validated_steps(tmp_path / "whole")
