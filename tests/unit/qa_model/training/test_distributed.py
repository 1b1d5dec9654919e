"""Several ranks on the CPU, each in a process of its own."""

import numpy as np
import pytest

from tests.support.cuda import steps_of_a_rank, training_of_a_rank
from tests.support.runs import Process

pytestmark = pytest.mark.slow  # the processes must first import torch and transformers


def start_ranks(function, world_size, tmp_path, **options):
    options |= {"world_size": world_size, "rendezvous": tmp_path / f"rendezvous-{world_size}"}
    return [Process(function, {"rank": rank, **options}) for rank in range(world_size)]


def test_two_ranks_take_the_steps_of_one_whether_or_not_each_has_a_graph(tmp_path):
    processes = start_ranks(steps_of_a_rank, 1, tmp_path) + start_ranks(steps_of_a_rank, 2, tmp_path)
    kinds, (alone, first, second) = zip(*map(Process.result, processes))
    assert kinds == ("captured", "captured", "uncaptured")
    assert first == second
    np.testing.assert_allclose(first, alone, rtol=0.01)


def test_every_rank_is_pruned_at_the_same_step(affinity_job, tmp_path):
    options = {"job": affinity_job, "out": tmp_path / "out", "prune_thresholds": [0, 101, 0]}
    first, second = map(Process.result, start_ranks(training_of_a_rank, 2, tmp_path, **options))
    for result in (first, second):
        assert (result.ranks, result.pruned, result.steps, len(result.rungs)) == (2, True, 20, 2)
    assert first.rungs == second.rungs
