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
from spanflow.tasks.cache import local as cache
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import EvalSet, answers_recipe, cached_results
from spanflow.tasks.worker.cached_model import CachedModel

if TYPE_CHECKING:
    from spanflow.qa_model.inference.batch import BatchPredictor

PREDICTIONS = "predictions"  # the one file that a `predict` recipe makes


class InferenceSpec(BaseModel):
    model: str | CachedModel  # a name that means the same on any worker, or else a copy in the cache
    questions: CacheKey  # of a copy in the cache
    recipe: CacheKey  # of the result, which is an `evaluate` or a `predict`

    @classmethod
    def to_evaluate(cls, model: ModelRef, exam: EvalSet) -> Self:
        def copy(out: Path) -> dict[str, Any]:
            shutil.copytree(exam.folder, out / "exam")
            return {}

        questions = cached(CacheKey(stage="questions", inputs={"exam": exam.digest}), copy)
        return cls(model=_portable(model), questions=questions.recipe, recipe=answers_recipe(model, exam))

    @classmethod
    def to_predict(cls, model: ModelRef, job: BatchPredictor, abstain: bool) -> Self:
        def copy(out: Path) -> dict[str, Any]:
            files = []
            for number, (name, path) in enumerate(job.files):
                (out / str(number)).mkdir()
                shutil.copy(path, out / str(number))  # its ending says what format it is in
                files.append([name, f"{number}/{path.name}"])
            return {"files": files}

        digest = value_digest([[name, file_digest(path)] for name, path in job.files])
        questions = cached(CacheKey(stage="questions", inputs={"files": digest}), copy)
        settings = {"columns": job.columns, "ending": job.ending, "top_k": job.top_k, "abstain": abstain}
        recipe = _predict_recipe(model, questions, settings)
        return cls(model=_portable(model), questions=questions.recipe, recipe=recipe)

    def carry_out(self) -> None:
        if isinstance(self.model, CachedModel):
            model = ModelRef.in_output(self.model.label, cache.fetch(self.model.output.recipe))
        else:
            model = ModelRef.resolve(self.model)
        questions = cache.fetch(self.questions)
        if self.recipe.stage == "evaluate":
            exam = EvalSet.at(questions.path / "exam")
            self.recipe.require_same(answers_recipe(model, exam))
            cached_results(model, exam)
        else:
            self.recipe.require_same(_predict_recipe(model, questions, self.recipe.settings))
            cached(self.recipe, lambda out: _predict(model, questions, self.recipe.settings, out))


def _portable(model: ModelRef) -> str | CachedModel:
    if isinstance(model.source, Path):
        return CachedModel.of(model)
    if not isinstance(model.source, str):
        return model.source.uri
    if Path(model.source).is_dir():
        raise SpanflowError(f"The folder {model.source} may be on this machine only.")
    return f"hf:{model.source}"


def _predict_recipe(model: ModelRef, questions: StageOutput, settings: dict[str, Any]) -> CacheKey:
    inputs = {"model": model.digest, "questions": questions.recipe.key}
    return CacheKey.of("predict", "spanflow.qa_model.inference.batch", READER_LIBRARIES, inputs, settings)


def _predict(model: ModelRef, questions: StageOutput, settings: dict[str, Any], out: Path) -> dict[str, Any]:
    from spanflow.qa_model.inference.batch import BatchPredictor

    files = [(name, questions.path / place) for name, place in questions.facts["files"]]
    job = BatchPredictor(files, settings["columns"], settings["ending"], settings["top_k"])
    job.validate()
    job.write(model.reader(settings["abstain"]), out / PREDICTIONS)
    return {}
