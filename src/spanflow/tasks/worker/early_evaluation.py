"""Answering what the evaluate stage and the gate will ask, while a training's run still has its GPU."""

import logging
import tempfile
from pathlib import Path

from spanflow.qa_model.errors import redact
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import EvalSet, cached_results
from spanflow.tasks.worker.spec import TrainSpec

log = logging.getLogger(__name__)


def read_ahead(order: TrainSpec, trained: StageOutput, on_gpu: bool) -> None:
    """The answers go to the cache. Any that are not there are made later, so a failure here costs only time."""
    if order.bar:  # only the winner of a sweep is tested
        return
    challenger, exam = ModelRef.in_output(order.preset, trained), EvalSet.at(order.corpus.path / "test")
    try:
        _read([challenger], exam)
        if not on_gpu or "champion" not in registry.aliases(order.name):  # the gate may never need the rest
            return
        version = registry.get(order.name, "champion")
        champion = ModelRef.of_version(version)
        _read([champion], exam)
        if version.tag("test") != exam.digest:
            with tempfile.TemporaryDirectory() as scratch:
                _read([champion, challenger], EvalSet.at(version.download("test", Path(scratch))))
    except Exception as error:  # such as MLflow being down, or a champion that does not fit on the card
        log.warning("The model is trained, and its testing is left to the cpu worker. %s", redact(str(error)))


def _read(models: list[ModelRef], exam: EvalSet) -> None:
    for model in models:
        if model.gpu_parameters():
            cached_results(model, exam)
