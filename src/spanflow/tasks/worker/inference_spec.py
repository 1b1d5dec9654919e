"""Inference that is sent to another worker. The questions travel through the cache, and the answers come back by it."""

from __future__ import annotations

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, value_digest
from spanflow.tasks.cache.keys import READER_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.cache.outputs import EvalSet
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.predictions import cached_evaluation, evaluation_key
from spanflow.tasks.worker.cached_model import CachedModel

if TYPE_CHECKING:
    from spanflow.qa_model.inference.batch import BatchPredictor

PREDICTIONS_FILE = "predictions"  # the one file in the output of a `predict`


class InferenceSpec(BaseModel):
    """One model and the questions that it is to answer, described so that any worker can do it."""

    model: str | CachedModel  # a name that means the same on any worker, or else a copy in the cache
    questions_key: CacheKey
    result_key: CacheKey  # its stage is `evaluate` or `predict`

    @classmethod
    def to_evaluate(cls, model: ModelRef, test_set: EvalSet) -> Self:
        def copy(out: Path) -> None:
            shutil.copytree(test_set.folder, out / "test")

        questions_key = CacheKey(stage="questions", inputs={"test": test_set.digest})
        StageOutput.get_or_build(questions_key, copy)
        return cls(model=_portable(model), questions_key=questions_key, result_key=evaluation_key(model, test_set))

    @classmethod
    def to_predict(cls, model: ModelRef, predictor: BatchPredictor, abstain: bool) -> Self:
        def copy(out: Path) -> list[list[str]]:
            """Each file keeps its own name, which says what format it is in. Return its label and its new path."""
            copies = []
            for number, (label, path) in enumerate(predictor.files):
                folder = out / str(number)
                folder.mkdir()
                shutil.copy(path, folder)
                copies.append([label, f"{number}/{path.name}"])
            return copies

        digest = value_digest([[label, file_digest(path)] for label, path in predictor.files])
        questions_key = CacheKey(stage="questions", inputs={"files": digest})
        StageOutput.get_or_build(questions_key, copy)
        settings = {
            "columns": predictor.columns,
            "ending": predictor.ending,
            "top_k": predictor.top_k,
            "min_score": predictor.min_score,
            "abstain": abstain,
        }
        result_key = _predict_key(model, questions_key, settings)
        return cls(model=_portable(model), questions_key=questions_key, result_key=result_key)

    def run(self) -> None:
        """Answer the questions on this machine, into the cache."""
        if isinstance(self.model, CachedModel):
            model = ModelRef.from_output(self.model.label, StageOutput.fetch(self.model.output.key))
        else:
            model = ModelRef.resolve(self.model)
        questions = StageOutput[Any].fetch(self.questions_key)

        if self.result_key.stage == "evaluate":
            test_set = EvalSet.from_folder(questions.path / "test")
            self.result_key.require_same(evaluation_key(model, test_set))
            cached_evaluation(model, test_set)
        else:
            settings = self.result_key.settings
            self.result_key.require_same(_predict_key(model, self.questions_key, settings))
            StageOutput.get_or_build(self.result_key, lambda out: _predict(model, questions, settings, out))


def _portable(model: ModelRef) -> str | CachedModel:
    """The model in a form that another host can resolve."""
    if isinstance(model.source, Path):
        return CachedModel.copy_of(model)
    if not isinstance(model.source, str):
        return model.source.uri
    if Path(model.source).is_dir():
        raise SpanflowError(f"The folder {model.source} may be on this machine only.")
    return f"hf:{model.source}"


def _predict_key(model: ModelRef, questions_key: CacheKey, settings: dict[str, Any]) -> CacheKey:
    return CacheKey.for_code(
        "predict",
        module="spanflow.qa_model.inference.batch",
        libraries=READER_LIBRARIES,
        inputs={"model": model.digest, "questions": questions_key.digest},
        settings=settings,
    )


def _predict(
    model: ModelRef, questions: StageOutput[list[list[str]]], settings: dict[str, Any], out: Path
) -> dict[str, Any]:
    """Write the predictions into the folder `out`, and return their counts."""
    from spanflow.qa_model.inference.batch import BatchPredictor

    files = [(label, questions.path / relative_path) for label, relative_path in questions.metadata]
    predictor = BatchPredictor(files, settings["columns"], settings["ending"], settings["top_k"], settings["min_score"])
    predictor.validate()
    counts = predictor.write(model.reader(abstain=settings["abstain"]), out / PREDICTIONS_FILE)
    return asdict(counts)
