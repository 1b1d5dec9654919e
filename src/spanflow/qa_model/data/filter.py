"""The filter stage: choose caps on passage, question and answer length, and cut the training windows to fit them."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.dataset import windows_over
from spanflow.qa_model.data.ranking import window_ranks
from spanflow.qa_model.data.windows import sliding_windows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.qa_model.reader_config import WORD_MODEL_INPUT, ReaderConfig, split_token_budget

if TYPE_CHECKING:
    from spanflow.qa_model.settings import FilterSettings

PARTS = ("passage", "question", "answer")
# Windows overlap enough to hold this quantile of answer length. For the very longest, a document would be read twice.
_LONG_ANSWER_QUANTILE = 0.95
_MIN_WINDOW = 128  # so that a model trained on short passages does not read long ones in tiny windows
# Where most passages are long documents, they are cut up whatever the window, and small windows train sooner.
_LONG_DOCUMENT = 512
_LONG_DOCUMENT_WINDOW = 256
_COMMON_PARTS = 0.1  # later parts are common if they are this share of the labels
_PART_THRESHOLD = 0.5  # for that case, chosen on PolicyQA validation data


def filter_by_length(tokenized: Path, settings: FilterSettings, longest_input: int | None, out: Path) -> dict[str, Any]:
    """Write `windows.parquet`, `reading.json` and `histograms.json`, and return the caps and what each removed."""
    questions = _read_questions_with_lengths(tokenized)
    lengths = {part: questions[f"{part}_length"] for part in PARTS}
    caps = {part: _resolve_cap(lengths[part], getattr(settings, part)) for part in PARTS}
    config = _reader_config(caps, lengths, settings, longest_input=longest_input)
    config = replace(config, part_threshold=_starting_part_threshold(questions["is_later_part"]))
    caps["passage"] = config.window

    removed = {part: (lengths[part] > caps[part]).fill_null(False) for part in PARTS}
    removed["passage"] &= settings.long_passages == "drop"  # otherwise a long passage is cut into windows
    within_caps = questions.filter(~(removed["passage"] | removed["question"] | removed["answer"]))
    # An answer that covers no token cannot be labelled. A null length means that the question is unanswerable.
    trainable = within_caps.filter(pl.col("answer_length").is_null() | (pl.col("answer_length") > 0))
    windows = _training_windows(tokenized, trainable, config, settings.answerless_windows)
    if not (windows["first"] > 0).any():
        raise SpanflowError(f"No training question with an answer is left under the length caps {caps}: see filter.*.")

    windows.write_parquet(out / "windows.parquet")
    write_json(out / "reading.json", asdict(config))
    write_json(out / "histograms.json", {part: _histogram(lengths[part], caps[part]) for part in PARTS})
    kept_questions = windows["question"].n_unique()
    return {
        **{f"{part}_cap": caps[part] for part in PARTS},
        **{f"removed_by_{part}_cap": int(removed[part].sum()) for part in PARTS},
        "windowed": int((within_caps["passage_length"] > config.window).sum()),
        "answer_in_no_window": len(within_caps) - kept_questions,
        "kept_questions": kept_questions,
        "windows": len(windows),
    }


def _read_questions_with_lengths(tokenized: Path) -> pl.DataFrame:
    """The tokenized questions, each with its row number and the length of its passage, its text and its answer."""
    passage_lengths = pl.read_parquet(tokenized / "passages.parquet", columns=["length"], glob=False)["length"]
    questions = pl.read_parquet(tokenized / "questions.parquet", glob=False).with_row_index("question")
    return questions.with_columns(
        passage_length=passage_lengths.gather(questions["passage"]),
        question_length=pl.col("ids").list.len(),
        answer_length=(pl.col("last") - pl.col("first") + 1).clip(lower_bound=0),
    )


def _resolve_cap(lengths: pl.Series, cap: int | float) -> int:
    """A cap in tokens. An int is one already, and a float is a quantile of `lengths`."""
    if isinstance(cap, int):
        return cap
    quantile = lengths.quantile(cap, interpolation="higher") or 0
    return max(int(quantile), 1)


def _reader_config(
    caps: dict[str, int], lengths: dict[str, pl.Series], settings: FilterSettings, longest_input: int | None
) -> ReaderConfig:
    """Choose the window, the overlap and the question length that the model will train and answer with."""
    # A question asked later may be longer than any in training, so at least the default length is allowed.
    question = max(caps["question"], ReaderConfig.question)

    overlap = settings.overlap
    if overlap is None:
        overlap = min(caps["answer"], _resolve_cap(lengths["answer"], _LONG_ANSWER_QUANTILE))

    window = caps["passage"]
    window_is_explicit = isinstance(settings.passage, int)
    if not window_is_explicit:
        window = max(window, _MIN_WINDOW)
        if settings.long_passages == "window" and _resolve_cap(lengths["passage"], 0.5) > _LONG_DOCUMENT:
            window = max(_LONG_DOCUMENT_WINDOW, 2 * overlap)
    if longest_input:
        question, max_window = split_token_budget(longest_input, question)
        if window_is_explicit and window > max_window:
            raise SpanflowError(f"filter.passage is {window}, but this encoder has room for {max_window}.")
        window = min(window, max_window)

    if settings.overlap is None:
        overlap = max(window // 3, min(overlap, window // 2))
    if overlap >= window:
        raise SpanflowError(f"filter.overlap is {overlap}, and must be less than the window of {window} tokens.")
    return ReaderConfig(
        window=window,
        overlap=overlap,
        question=question,
        longest_input=longest_input or WORD_MODEL_INPUT,
        answer=caps["answer"],
    )


def _starting_part_threshold(is_later_part: pl.Series) -> float | None:
    """The threshold that validation leans on. The rarer that parts are, the surer of one the model must be."""
    share = is_later_part.to_numpy().mean()
    return float(np.interp(share, [0, _COMMON_PARTS], [1, _PART_THRESHOLD])) if share else None


def _training_windows(
    tokenized: Path, questions: pl.DataFrame, config: ReaderConfig, answerless_windows: int
) -> pl.DataFrame:
    """For each question, the best-ranked window that holds its whole answer, and the best few that have none of it.

    `first` and `last` become the answer's place in the window, counted from 1, or 0 if it is not there. A question
    whose answer fits in no window is dropped.
    """
    row, offset, length = sliding_windows(questions["passage_length"].to_numpy(), config.window, config.overlap)
    windows = questions.select("question", "passage", "first", "last")[row].with_columns(offset=offset, length=length)
    table = windows.select("question", "passage", "offset", "length").to_numpy()
    windows = windows.with_columns(rank=window_ranks(windows_over(tokenized, table, config.question)))
    windows = windows.with_columns(has_a_part=_has_a_part(windows, questions))

    first = pl.col("first") - pl.col("offset")
    last = pl.col("last") - pl.col("offset")
    has_answer = ((first >= 0) & (last < pl.col("length"))).fill_null(False)
    has_none_of_it = ((last < 0) | (first >= pl.col("length"))).fill_null(True) & ~pl.col("has_a_part")
    unanswerable = pl.col("first").is_null()
    # An unanswerable question gets one window more, in place of the one that would hold its answer.
    quota = pl.when(has_answer).then(1).when(has_none_of_it).then(answerless_windows + unanswerable).otherwise(0)
    is_chosen = pl.col("rank").rank("ordinal").over("question", has_answer, has_none_of_it.alias("other")) <= quota
    question_is_usable = has_answer.any().over("question") | unanswerable

    windows = windows.filter(is_chosen, question_is_usable)
    windows = windows.with_columns(
        first=pl.when(has_answer).then(first + 1).otherwise(0),
        last=pl.when(has_answer).then(last + 1).otherwise(0),
    )
    return windows.drop("rank", "has_a_part").cast(pl.Int32)


def _has_a_part(windows: pl.DataFrame, questions: pl.DataFrame) -> np.ndarray:
    """Whether each window has some of an answer in several parts, whose parts label copies of the window's question."""
    asked = ["passage", "wording"]
    questions = questions.with_columns(wording=pl.col("ids").hash())
    copies = questions.filter(pl.col("is_later_part").any().over(asked))
    parts = copies.select("question", *asked).join(copies.select(*asked, "first", "last"), on=asked)
    pairs = windows.select("question", "offset", "length").with_row_index("window").join(parts, on="question")
    touching = pairs.filter(pl.col("last") >= pl.col("offset"), pl.col("first") < pl.col("offset") + pl.col("length"))
    return np.isin(np.arange(len(windows)), touching["window"])


def _histogram(lengths: pl.Series, cap: int) -> dict[str, Any]:
    distinct, counts = np.unique(lengths.drop_nulls().to_numpy(), return_counts=True)
    return {"lengths": distinct.tolist(), "counts": counts.tolist(), "cap": cap}
