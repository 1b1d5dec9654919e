"""The combine stage, which stands in for training when the model is an ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.bundle import ENSEMBLE
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import stage
from spanflow.tasks.train import Trained
from spanflow.tasks.worker.cached_model import CachedModel
from spanflow.tasks.worker.spec import ModelSpec
from spanflow.workspace import Workspace


class EnsembleSpec(ModelSpec):
    members: list[str]

    def described(self) -> dict[str, Any]:
        return super().described() | {"members": ", ".join(self.members)}


@stage("combine")
def build_ensemble(members: Sequence[ModelRef], corpus: StageOutput, name: str, settings: Settings) -> Trained:
    """Make one model of several, and fit its threshold and calibration on the validation data."""
    digests, limit = [member.digest for member in members], settings.train.validation_questions
    if len(set(digests)) < 2:
        raise SpanflowError("An ensemble needs at least two different models.")

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.training.ensembling import write_ensemble

        write_json(out / "curve.json", [])
        bundles = [CachedModel.of(member).bundle for member in members]
        return write_ensemble(bundles, corpus.path / "validation", limit, Workspace().device, out)

    inputs = {"members": digests, "validation": corpus.digest("validation/")}
    used = {"validation_questions": limit}
    recipe = CacheKey.of("combine", "spanflow.qa_model.training.ensembling", READER_LIBRARIES, inputs, used)
    labels = [member.label for member in members]
    plan = EnsembleSpec(name=name, preset=ENSEMBLE, settings=settings, corpus=corpus, recipe=recipe, members=labels)
    return Trained.of(plan, lambda: cached(recipe, build))
