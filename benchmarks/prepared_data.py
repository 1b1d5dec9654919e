"""Preparing training data with the library alone, with no Prefect, MLflow or cache.

The tests use this module too, so it must not import the benchmarks beside it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.filter import filter_by_length
from spanflow.qa_model.data.ingest import ingest
from spanflow.qa_model.data.tokenization.corpus import tokenize_corpus
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.overrides import Overrides, resolve_settings
from spanflow.qa_model.settings import Settings
from spanflow.qa_model.training.train import PreparedData


@dataclass(frozen=True)
class Job(PreparedData):
    """The folders of prepared data, with the settings to prepare and train under."""

    settings: Settings


def job_in(folder: Path, preset: str = "fast", overrides: Overrides | None = None) -> Job:
    """Describe a job whose data is, or will be, in `folder`. Nothing is written."""
    settings = resolve_settings(preset, overrides)
    revision = None
    if settings.model.architecture == "transformer":
        revision = revision_of(settings.model.encoder)
    return Job(
        ingested=folder / "ingest",
        tokenized=folder / "tokenize",
        filtered=folder / "filter",
        revision=revision,
        settings=settings,
    )


def prepare(job: Job, data: Path, test: Path | None = None, vectors: Path | None = None) -> dict[str, Any]:
    """Run the ingest, tokenize and filter stages, and return the filter's counts. Word models need `vectors`."""
    ingest_files(job, data, test)
    return tokenize_and_filter(job, vectors)


def ingest_files(job: Job, data: Path, test: Path | None = None) -> None:
    job.ingested.mkdir(parents=True, exist_ok=True)
    test_files = [(test.name, test)] if test else []
    ingest([(data.name, data)], test_files, job.settings.ingest, job.ingested)


def tokenize_and_filter(job: Job, vectors: Path | None = None, init_from: Path | None = None) -> dict[str, Any]:
    job.tokenized.mkdir(exist_ok=True)
    job.filtered.mkdir(exist_ok=True)
    longest_input = tokenize_corpus(
        job.ingested / "train",
        job.settings.model,
        job.tokenized,
        revision=job.revision,
        vectors=vectors,
        init_from=init_from,
    )
    return filter_by_length(job.tokenized, job.settings.filter, longest_input, job.filtered)
