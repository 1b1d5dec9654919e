"""The ingest, tokenize and filter stages. Each imports its work only on a miss, which keeps a rerun quick."""

import logging
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, read_json, value_digest
from spanflow.qa_model.hub import glove, revision_of
from spanflow.qa_model.settings import FilterSettings, IngestSettings, ModelSettings
from spanflow.tasks.cache import Output, cached
from spanflow.tasks.download import Downloads, Kept
from spanflow.tasks.keys import SUBWORD_LIBRARIES, WORD_LIBRARIES, Recipe
from spanflow.tasks.parent import Parent
from spanflow.tasks.stage import show, stage

log = logging.getLogger(__name__)


@stage("ingest")
def ingest(files: Downloads, settings: IngestSettings) -> Output:
    """Check every answer against its passage, and split into train, validation and test."""

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.data.ingest import ingest

        data, test, mix = ([(file.name, file.path) for file in each] for each in (files.data, files.test, files.mix))
        return ingest(data, test, settings, out, mix)

    inputs = {"data": _listing(files.data), "test": _listing(files.test), "mix": _listing(files.mix)}
    recipe = Recipe.of(
        "ingest", "spanflow.qa_model.data.ingest", ["pyarrow", "fastexcel"], inputs, settings.model_dump()
    )
    output = cached(recipe, build)
    if output.facts["rejected"]:
        log.warning(
            "ingest: %d questions were rejected. See %s", output.facts["rejected"], output.path / "rejected.parquet"
        )
    show("data-counts", "Questions and passages on each side", _rows(output.facts))
    return output


@stage("tokenize")
def tokenize(corpus: Output, model: ModelSettings, start: Parent | None) -> Output:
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
        from spanflow.qa_model.data.tokenize import tokenize_subwords, tokenize_words, tokenize_words_as

        train = corpus.path / "train"
        if subwords:
            return tokenize_subwords(train, str(start.bundle if start else model.encoder), inputs.get("revision"), out)
        if start:
            return tokenize_words_as(train, start.bundle, out)
        return tokenize_words(train, vectors, model.dimensions, out, model.tokenizer)

    libraries = [*(SUBWORD_LIBRARIES if subwords else WORD_LIBRARIES), "pyarrow"]
    return cached(Recipe.of("tokenize", "spanflow.qa_model.data.tokenize", libraries, inputs, settings), build)


@stage("filter")
def filter_lengths(tokens: Output, settings: FilterSettings) -> Output:
    """Take the caps from the length histograms, and cut the training windows."""
    inputs: dict[str, Any] = {"tokens": tokens.digest(), "longest_input": tokens.facts.get("longest_input")}

    def build(out: Path) -> dict[str, Any]:
        from spanflow.qa_model.data.filter import filter_by_length

        return filter_by_length(tokens.path, settings, inputs["longest_input"], out)

    output = cached(
        Recipe.of("filter", "spanflow.qa_model.data.filter", ["polars"], inputs, settings.model_dump()), build
    )
    histograms = read_json(output.path / "histograms.json")
    drawn = "\n\n".join(_bars(part, **histogram) for part, histogram in histograms.items())
    show("length-histograms", "Training questions by length", drawn)
    show("length-caps", "The caps, and what each removes from training", _rows(output.facts))
    return output


def _listing(files: list[Kept]) -> dict[str, str]:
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
