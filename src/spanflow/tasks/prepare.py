"""The ingest, tokenize and filter stages. Each imports its work only on a cache miss, which keeps a rerun quick."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import file_digest, value_digest
from spanflow.qa_model.hub import glove, revision_of
from spanflow.qa_model.settings import FilterSettings, GateSettings, IngestSettings, ModelSettings
from spanflow.tasks.cache.keys import SUBWORD_LIBRARIES, WORD_LIBRARIES, CacheKey
from spanflow.tasks.cache.outputs import Corpus, TokenizedCorpus, TokenizerLimits, TrainingWindows
from spanflow.tasks.download import DownloadedFile, Downloads
from spanflow.tasks.registry.lineage import Lineage
from spanflow.tasks.stage import publish_artifact, stage
from spanflow.tasks.worker.cached_model import CachedModel

log = logging.getLogger(__name__)
_MAX_NAMES_LENGTH = 1000
_HISTOGRAM_BINS = 16
_LONGEST_BAR = 30


@stage("ingest")
def ingest(files: Downloads, settings: IngestSettings, name: str, parents: Sequence[CachedModel | None] = ()) -> Corpus:
    """Check every answer against its passage, and split into train, validation and test.

    Nothing is tested on that the model `name`, or one of the `parents` that it starts or learns from, has learnt.
    """

    def build(out: Path) -> dict[str, int]:
        from spanflow.qa_model.data.ingest import ingest

        data, test, mix = map(_named_paths, (files.data, files.test, files.mix))
        return ingest(data, test, settings, out, mix=mix, learnt=lineage.record())

    key = CacheKey.for_code(
        "ingest",
        module="spanflow.qa_model.data.ingest",
        libraries=["pyarrow", "openpyxl"],
        inputs={"data": _key_input(files.data), "test": _key_input(files.test), "mix": _key_input(files.mix)},
        settings=settings.model_dump(),
    )
    lineage = Lineage.find(name, key, parents)
    corpus = Corpus.get_or_build(lineage.key, build)
    if corpus.rejected_questions:
        log.warning("ingest: %d questions were rejected. See %s", corpus.rejected_questions, corpus.rejected_file)
    publish_artifact("data-counts", "Questions and passages in each split", _count_table(corpus.metadata))
    return corpus


def require_slice_columns(corpus: Corpus, gate: GateSettings) -> None:
    """Stop before any training if the gate is to slice by a column that the test set does not have."""
    if gate.slices:
        from spanflow.qa_model.evaluation.slices import require_columns

        require_columns(corpus.test_set.questions(), gate.slices)


@stage("tokenize")
def tokenize(corpus: Corpus, model: ModelSettings, init_from: CachedModel | None) -> TokenizedCorpus:
    """Tokenize each training passage and question once, into Parquet."""
    is_transformer = model.architecture == "transformer"
    inputs = {"questions": corpus.digest("train/")}
    settings: dict[str, Any] = {}
    vectors = None
    if init_from:
        inputs["tokenizer"] = init_from.tokenizer_digest
    elif is_transformer:
        inputs["revision"] = revision_of(model.encoder)
    else:
        vectors = _vectors_file(model)
        inputs["vectors"] = file_digest(vectors)
        settings["tokenizer"] = model.tokenizer
        if vectors.suffix == ".zip":  # GloVe's archive has a file for each width
            settings["dimensions"] = model.dimensions

    def build(out: Path) -> TokenizerLimits:
        from spanflow.qa_model.data.tokenization.corpus import tokenize_corpus

        longest_input = tokenize_corpus(
            corpus.path / "train",
            model,
            out,
            revision=inputs.get("revision"),
            vectors=vectors,
            init_from=init_from.bundle if init_from else None,
        )
        return TokenizerLimits(longest_input)

    tokenizer_libraries = SUBWORD_LIBRARIES if is_transformer else WORD_LIBRARIES
    key = CacheKey.for_code(
        "tokenize",
        module="spanflow.qa_model.data.tokenization.corpus",
        libraries=[*tokenizer_libraries, "pyarrow"],
        inputs=inputs,
        settings=settings,
    )
    return TokenizedCorpus.get_or_build(key, build)


@stage("filter")
def filter_lengths(tokens: TokenizedCorpus, settings: FilterSettings) -> TrainingWindows:
    """Take the length caps from the histograms, and cut the training windows."""
    longest_input = tokens.metadata.longest_input

    def build(out: Path) -> dict[str, int]:
        from spanflow.qa_model.data.filter import filter_by_length

        return filter_by_length(tokens.path, settings, longest_input, out)

    key = CacheKey.for_code(
        "filter",
        module="spanflow.qa_model.data.filter",
        libraries=["polars"],
        inputs={"tokens": tokens.digest(), "longest_input": longest_input},
        settings=settings.model_dump(),
    )
    windows = TrainingWindows.get_or_build(key, build)
    charts = [_markdown_histogram(part, **histogram) for part, histogram in windows.histograms().items()]
    publish_artifact("length-histograms", "Training questions by length", "\n\n".join(charts))
    publish_artifact("length-caps", "The caps, and what each removes from training", _count_table(windows.metadata))
    return windows


def _named_paths(files: list[DownloadedFile]) -> list[tuple[str, Path]]:
    return [(file.name, file.path) for file in files]


def _key_input(files: list[DownloadedFile]) -> dict[str, str]:
    """Short however many files there are, since keys travel to the gpu pool in a parameter, which Prefect limits."""
    names = ", ".join(file.name for file in files)
    digest = value_digest([[file.name, file.sha256] for file in files])
    return {"names": names[:_MAX_NAMES_LENGTH], "digest": digest}


def _vectors_file(model: ModelSettings) -> Path:
    vectors = Path(model.vectors).expanduser() if model.vectors else glove()
    if not vectors.is_file():
        raise SpanflowError(f"model.vectors names {vectors.absolute()}, which is not a file.")
    return vectors


def _count_table(counts: dict[str, int]) -> list[dict[str, Any]]:
    return [{"name": name.replace("_", " "), "value": value} for name, value in counts.items()]


def _markdown_histogram(part: str, lengths: list[int], counts: list[int], cap: int) -> str:
    bin_width = 1 + max(lengths) // _HISTOGRAM_BINS
    bins = [0] * (1 + max(lengths) // bin_width)
    for length, count in zip(lengths, counts):
        bins[length // bin_width] += count

    lines = [f"### {part.title()} length (cap {cap})\n", "| Tokens | Questions | |", "|---|--:|---|"]
    for index, count in enumerate(bins):
        shortest = index * bin_width
        bar = "█" * round(_LONGEST_BAR * count / max(bins))
        lines.append(f"| {shortest}–{shortest + bin_width - 1} | {count:,} | {bar} |")
    return "\n".join(lines)
