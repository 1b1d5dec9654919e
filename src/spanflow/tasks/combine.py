"""The combine stage, which stands in for training when the model is an ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.bundle import ENSEMBLE
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.qa_model.settings import Settings
from spanflow.tasks.cache import Output, cached
from spanflow.tasks.keys import READER_LIBRARIES, Recipe
from spanflow.tasks.models import Model
from spanflow.tasks.parent import Parent
from spanflow.tasks.plan import Plan
from spanflow.tasks.stage import stage
from spanflow.tasks.train import Trained
from spanflow.tasks.workspace import Workspace


class Combination(Plan):
    members: list[str]

    def described(self) -> dict[str, Any]:
        return super().described() | {"members": ", ".join(self.members)}


@stage("combine")
def combine(members: Sequence[Model], corpus: Output, name: str, settings: Settings) -> Trained:
    """Make one model of several, and fit its threshold and calibration on the validation data."""
    digests, limit = [member.digest for member in members], settings.train.validation_questions
    if len(set(digests)) < 2:
        raise SpanflowError("An ensemble needs at least two different models.")

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.training.combining import combine

        write_json(out / "curve.json", [])
        bundles = [Parent.of(member).bundle for member in members]
        return combine(bundles, corpus.path / "validation", limit, Workspace().device, out)

    inputs = {"members": digests, "validation": corpus.digest("validation/")}
    used = {"validation_questions": limit}
    recipe = Recipe.of("combine", "spanflow.qa_model.training.combining", READER_LIBRARIES, inputs, used)
    labels = [member.label for member in members]
    plan = Combination(name=name, preset=ENSEMBLE, settings=settings, corpus=corpus, recipe=recipe, members=labels)
    return Trained.of(plan, lambda: cached(recipe, build))
