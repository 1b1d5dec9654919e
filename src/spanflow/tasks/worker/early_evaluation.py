"""Answering the test sets straight after a training on the `gpu` pool, while its run still has the GPU."""

import logging

from spanflow.qa_model.errors import redact
from spanflow.tasks.cache.outputs import EvalSet, TrainOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import cached_evaluation
from spanflow.tasks.registry.versions import get_aliases, get_version
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)


def evaluate_early(spec: TrainSpec, output: TrainOutput, has_gpu: bool) -> None:
    """Put in the cache the answers that the evaluate stage and the gate will ask for.

    They compute whatever they do not find there, so a failure here costs only time.
    """
    if spec.is_sweep_trial:  # only the winner of a sweep is tested
        return
    challenger = ModelRef.from_output(spec.preset, output)
    test_set = spec.corpus.test_set
    try:
        _evaluate_if_heavy(challenger, test_set)
        # The gate may never need the rest, so it is worth doing ahead only on a GPU.
        if not has_gpu or "champion" not in get_aliases(spec.name):
            return
        champion_version = get_version(spec.name, "champion")
        champion = ModelRef.from_version(champion_version)
        _evaluate_if_heavy(champion, test_set)
        if champion_version.tag("test") != test_set.digest:
            with champion_version.test_set() as champions_test_set:
                _evaluate_if_heavy(champion, champions_test_set)
                _evaluate_if_heavy(challenger, champions_test_set)
    except Exception as error:  # such as MLflow being down, or a champion that does not fit on the card
        log.warning("The model is trained, and its testing is left to the cpu worker. %s", redact(str(error)))


def _evaluate_if_heavy(model: ModelRef, test_set: EvalSet) -> None:
    if model.gpu_parameters():
        cached_evaluation(model, test_set)
