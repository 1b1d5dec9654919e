import signal

import pytest

from spanflow.qa_model.training.sweep_pruning import SweepPruner
from spanflow.qa_model.training.trainer import TrainState
from tests.support.data import run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint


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
    def train(out, on_step=None):
        result = run_job(affinity_job, tmp_path / out, on_step, prune_thresholds=[0, 0, 101], max_steps=16)
        return result.pruned, result.steps, result.rungs

    whole = pruned, steps, rungs = train("whole")
    assert (pruned, steps, len(rungs)) == (True, 12, 3)
    assert rungs[0] < rungs[1]  # so a first rung that was forgotten, and measured again later, would show
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        train("broken", ctrl_c_at_step_7)
    assert train("broken") == whole
