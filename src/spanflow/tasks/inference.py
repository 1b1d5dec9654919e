"""A model's answering of some questions, as JSON that another worker can carry out.

The questions go to that worker through the cache, and its answers come back the same way.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, value_digest
from spanflow.tasks import cache
from spanflow.tasks.answers import Exam, answers, answers_recipe
from spanflow.tasks.cache import Output, cached
from spanflow.tasks.keys import READER_LIBRARIES, Recipe
from spanflow.tasks.models import Model
from spanflow.tasks.parent import Parent

if TYPE_CHECKING:
    from spanflow.qa_model.predicting import Predicting

PREDICTIONS = "predictions"  # the one file that a `predict` recipe makes


class Inference(BaseModel):
    model: str | Parent  # a name that means the same on any worker, or else a copy in the cache
    questions: Recipe  # of a copy in the cache
    recipe: Recipe  # of the result, which is an `evaluate` or a `predict`

    @classmethod
    def to_evaluate(cls, model: Model, exam: Exam) -> Self:
        def copy(out: Path) -> dict[str, Any]:
            shutil.copytree(exam.folder, out / "exam")
            return {}

        questions = cached(Recipe(stage="questions", inputs={"exam": exam.digest}), copy)
        return cls(model=_portable(model), questions=questions.recipe, recipe=answers_recipe(model, exam))

    @classmethod
    def to_predict(cls, model: Model, job: Predicting, abstain: bool) -> Self:
        def copy(out: Path) -> dict[str, Any]:
            files = []
            for number, (name, path) in enumerate(job.files):
                (out / str(number)).mkdir()
                shutil.copy(path, out / str(number))  # its ending says what format it is in
                files.append([name, f"{number}/{path.name}"])
            return {"files": files}

        digest = value_digest([[name, file_digest(path)] for name, path in job.files])
        questions = cached(Recipe(stage="questions", inputs={"files": digest}), copy)
        settings = {"columns": job.columns, "ending": job.ending, "top_k": job.top_k, "abstain": abstain}
        recipe = _predict_recipe(model, questions, settings)
        return cls(model=_portable(model), questions=questions.recipe, recipe=recipe)

    def carry_out(self) -> None:
        if isinstance(self.model, Parent):
            model = Model.in_output(self.model.label, cache.fetch(self.model.output.recipe))
        else:
            model = Model.named(self.model)
        questions = cache.fetch(self.questions)
        if self.recipe.stage == "evaluate":
            exam = Exam.at(questions.path / "exam")
            self.recipe.require_same(answers_recipe(model, exam))
            answers(model, exam)
        else:
            self.recipe.require_same(_predict_recipe(model, questions, self.recipe.settings))
            cached(self.recipe, lambda out: _predict(model, questions, self.recipe.settings, out))


def _portable(model: Model) -> str | Parent:
    if isinstance(model.source, Path):
        return Parent.of(model)
    if not isinstance(model.source, str):
        return model.source.uri
    if Path(model.source).is_dir():
        raise SpanflowError(f"The folder {model.source} may be on this machine only.")
    return f"hf:{model.source}"


def _predict_recipe(model: Model, questions: Output, settings: dict[str, Any]) -> Recipe:
    inputs = {"model": model.digest, "questions": questions.recipe.key}
    return Recipe.of("predict", "spanflow.qa_model.predicting", READER_LIBRARIES, inputs, settings)


def _predict(model: Model, questions: Output, settings: dict[str, Any], out: Path) -> dict[str, Any]:
    from spanflow.qa_model.predicting import Predicting

    files = [(name, questions.path / place) for name, place in questions.facts["files"]]
    job = Predicting(files, settings["columns"], settings["ending"], settings["top_k"])
    job.survey()
    job.write(model.reader(settings["abstain"]), out / PREDICTIONS)
    return {}
