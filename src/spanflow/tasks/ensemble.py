"""The combine stage, which takes the place of training when the model is an ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.bundle import ENSEMBLE
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.cache.outputs import Corpus
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import stage
from spanflow.tasks.train import TrainedModel, registered_or_built
from spanflow.tasks.worker.cached_model import CachedModel
from spanflow.tasks.worker.spec import ModelSpec
from spanflow.workspace import Workspace


class EnsembleSpec(ModelSpec):
    """An ensemble: its members, and the corpus that it is calibrated and tested on."""

    member_labels: list[str]
    member_digests: list[str]

    @property
    def key(self) -> CacheKey:
        return CacheKey.for_code(
            "combine",
            module="spanflow.qa_model.training.ensembling",
            libraries=READER_LIBRARIES,
            inputs={"members": self.member_digests, "validation": self.corpus.digest("validation/")},
            settings={"validation_questions": self.settings.train.validation_questions},
        )

    def param_sections(self) -> dict[str, Any]:
        return super().param_sections() | {"members": ", ".join(self.member_labels)}


@stage("combine")
def build_ensemble(members: Sequence[ModelRef], corpus: Corpus, name: str, settings: Settings) -> TrainedModel:
    """Make one model of several, and fit its no-answer threshold and calibration on the validation data."""
    spec = EnsembleSpec(
        name=name,
        preset=ENSEMBLE,
        settings=settings,
        corpus=corpus,
        member_labels=[member.label for member in members],
        member_digests=[member.digest for member in members],
    )
    if len(set(spec.member_digests)) < 2:
        raise SpanflowError("An ensemble needs at least two different models.")

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.training.ensembling import write_ensemble

        write_json(out / "curve.json", [])
        bundles = [CachedModel.copy_of(member).bundle for member in members]
        max_questions = settings.train.validation_questions
        return write_ensemble(bundles, corpus.path / "validation", max_questions, Workspace().device, out)

    return registered_or_built(spec, build=lambda: StageOutput.get_or_build(spec.key, build))
