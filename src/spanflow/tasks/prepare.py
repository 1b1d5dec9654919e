"""The ingest, tokenize and filter stages. Each imports its work only on a miss, which keeps a rerun quick."""

import logging
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, read_json, value_digest
from spanflow.qa_model.hub import glove, revision_of
from spanflow.qa_model.settings import FilterSettings, IngestSettings, ModelSettings
from spanflow.tasks.cache.keys import SUBWORD_LIBRARIES, WORD_LIBRARIES, CacheKey
from spanflow.tasks.cache.local import StageOutput, cached
from spanflow.tasks.download import DownloadedFile, Downloads
from spanflow.tasks.stage import publish_artifact, stage
from spanflow.tasks.worker.cached_model import CachedModel

log = logging.getLogger(__name__)


@stage("ingest")
def ingest(files: Downloads, settings: IngestSettings) -> StageOutput:
    """Check every answer against its passage, and split into train, validation and test."""

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.data.ingest import ingest

        data, test, mix = ([(file.name, file.path) for file in each] for each in (files.data, files.test, files.mix))
        return ingest(data, test, settings, out, mix)

    inputs = {"data": _listing(files.data), "test": _listing(files.test), "mix": _listing(files.mix)}
    recipe = CacheKey.of(
        "ingest", "spanflow.qa_model.data.ingest", ["pyarrow", "fastexcel"], inputs, settings.model_dump()
    )
    output = cached(recipe, build)
    if output.facts["rejected"]:
        log.warning(
            "ingest: %d questions were rejected. See %s", output.facts["rejected"], output.path / "rejected.parquet"
        )
    publish_artifact("data-counts", "Questions and passages on each side", _rows(output.facts))
    return output


@stage("tokenize")
def tokenize(corpus: StageOutput, model: ModelSettings, start: CachedModel | None) -> StageOutput:
    """Tokenize each training passage and question once, into Parquet."""
    inputs, settings = {"questions": corpus.digest("train/")}, {}
    subwords = model.architecture == "transformer"
    if start:
        inputs["tokenizer"] = start.tokenizer
    elif subwords:
        inputs["revision"] = revision_of(model.encoder)
    else:
        vectors = Path(model.vectors).expanduser() if model.vectors else glove()
        if not vectors.is_file():
            raise SpanflowError(f"model.vectors names {vectors.absolute()}, which is not a file.")
        inputs["vectors"] = file_digest(vectors)
        settings = model.model_dump(include={"tokenizer", "dimensions"} if vectors.suffix == ".zip" else {"tokenizer"})

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.data.tokenization.corpus import tokenize_subwords, tokenize_words, tokenize_words_as

        train = corpus.path / "train"
        if subwords:
            return tokenize_subwords(train, str(start.bundle if start else model.encoder), inputs.get("revision"), out)
        if start:
            return tokenize_words_as(train, start.bundle, out)
        return tokenize_words(train, vectors, model.dimensions, out, model.tokenizer)

    libraries = [*(SUBWORD_LIBRARIES if subwords else WORD_LIBRARIES), "pyarrow"]
    return cached(
        CacheKey.of("tokenize", "spanflow.qa_model.data.tokenization.corpus", libraries, inputs, settings), build
    )


@stage("filter")
def filter_lengths(tokens: StageOutput, settings: FilterSettings) -> StageOutput:
    """Take the caps from the length histograms, and cut the training windows."""
    inputs: dict[str, Any] = {"tokens": tokens.digest(), "longest_input": tokens.facts.get("longest_input")}

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.data.filter import filter_by_length

        return filter_by_length(tokens.path, settings, inputs["longest_input"], out)

    output = cached(
        CacheKey.of("filter", "spanflow.qa_model.data.filter", ["polars"], inputs, settings.model_dump()), build
    )
    histograms = read_json(output.path / "histograms.json")
    drawn = "\n\n".join(_bars(part, **histogram) for part, histogram in histograms.items())
    publish_artifact("length-histograms", "Training questions by length", drawn)
    publish_artifact("length-caps", "The caps, and what each removes from training", _rows(output.facts))
    return output


def _listing(files: list[DownloadedFile]) -> dict[str, str]:
    """Short however many they are, since it travels to the gpu pool in a parameter, whose size Prefect limits."""
    names = ", ".join(file.name for file in files)
    return {"names": names[:1000], "digest": value_digest([[file.name, file.sha256] for file in files])}


def _rows(facts: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name.replace("_", " "), "value": value} for name, value in facts.items()]


def _bars(part: str, lengths: list[int], counts: list[int], cap: int) -> str:
    width = 1 + max(lengths) // 16
    bins = [0] * (1 + max(lengths) // width)
    for length, count in zip(lengths, counts):
        bins[length // width] += count
    rows = (
        f"| {at * width}–{(at + 1) * width - 1} | {count:,} | {'█' * round(30 * count / max(bins))} |"
        for at, count in enumerate(bins)
    )
    return "\n".join([f"### {part.title()} length (cap {cap})\n", "| Tokens | Questions | |", "|---|--:|---|", *rows])
