"""What each stage leaves in the cache, as the typed value that later stages are given."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spanflow.qa_model.files import folder_digests, read_json, value_digest
from spanflow.qa_model.training.result import TrainingResult
from spanflow.tasks.cache.local import StageOutput

if TYPE_CHECKING:
    import polars as pl

    from spanflow.qa_model.data.questions import QuestionSet


@dataclass(frozen=True)
class EvalSet:
    """A test set on disk, and the digest of its files."""

    folder: Path
    digest: str

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        return cls(folder, value_digest(folder_digests(folder)))

    def questions(self) -> QuestionSet:
        from spanflow.qa_model.data.questions import QuestionSet

        return QuestionSet.read(self.folder)


class Corpus(StageOutput[dict[str, int]]):
    """From ingest: the checked questions, in `train/`, `validation/` and `test/`. The metadata counts them."""

    @property
    def test_set(self) -> EvalSet:
        return EvalSet(self.path / "test", self.digest("test/"))

    @property
    def train_questions(self) -> int:
        return self.metadata["train_questions"]

    @property
    def rejected_questions(self) -> int:
        return self.metadata["rejected"]

    @property
    def rejected_file(self) -> Path:
        return self.path / "rejected.parquet"


@dataclass(frozen=True)
class TokenizerLimits:
    """How much the model that these tokens are for can read at once."""

    longest_input: int | None  # in tokens; word models have no limit


class TokenizedCorpus(StageOutput[TokenizerLimits]):
    """From tokenize: the training questions and passages as token ids, and the tokenizer."""

    @property
    def revision(self) -> str | None:
        """The encoder's exact revision. Word models and warm starts have none."""
        return self.key.inputs.get("revision")


class TrainingWindows(StageOutput[dict[str, int]]):
    """From filter: the windows to train on. The metadata has the length caps, and what each removed."""

    def histograms(self) -> dict[str, Any]:
        return read_json(self.path / "histograms.json")


@dataclass(frozen=True)
class TrainMetadata(TrainingResult):
    """How a training went. A teacher reads on the worker that trains, so only that worker knows if it had to."""

    teacher_ran: bool = False


class TrainOutput(StageOutput[TrainMetadata]):
    """From train: the model in `bundle/`, and its loss and validation F1 over time in `curve.json`."""


@dataclass(frozen=True)
class EvaluationMetadata:
    """The figures that `spanflow evaluate --json` prints."""

    scores: dict[str, Any]  # exact match and F1, overall and by slice
    cost: dict[str, Any]  # speed and size


class Evaluation(StageOutput[EvaluationMetadata]):
    """From evaluate: one model's answer to each question of one test set."""

    @property
    def f1(self) -> float:
        return self.metadata.scores["f1"]

    @property
    def results_file(self) -> Path:
        return self.path / "results.parquet"

    def results(self) -> pl.DataFrame:
        import polars as pl

        return pl.read_parquet(self.results_file, glob=False)
