"""The filter stage: length histograms give the caps, and the caps give the training windows."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from spanflow.qa_model.data.windows import sliding_windows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.qa_model.reader_config import ReaderConfig, split_token_budget

if TYPE_CHECKING:
    from spanflow.qa_model.settings import FilterSettings

PARTS = ("passage", "question", "answer")
_LONG_ANSWER = 0.99  # overlap enough for the very longest would have a paper read twice over
_SMALLEST_WINDOW = 128  # short training passages should not make a model read long ones in slivers


def _cap(lengths: pl.Series, setting: int | float) -> int:
    return setting if isinstance(setting, int) else max(int(lengths.quantile(setting, "higher") or 0), 1)


def _reading(
    caps: dict[str, int], long_answer: int, settings: FilterSettings, longest_input: int | None
) -> ReaderConfig:
    """A question in service may be longer than any in training, so reading allows it more than its cap."""
    question, window = max(caps["question"], ReaderConfig.question), caps["passage"]
    if isinstance(settings.passage, float):
        window = max(window, _SMALLEST_WINDOW)
    if longest_input:
        question, room = split_token_budget(longest_input, question)
        if isinstance(settings.passage, int) and window > room:
            raise SpanflowError(f"filter.passage is {window}, but this encoder has room for {room}.")
        window = min(window, room)
    overlap = max(window // 3, min(long_answer, window // 2)) if settings.overlap is None else settings.overlap
    if overlap >= window:
        raise SpanflowError(f"filter.overlap is {overlap}, and must be less than the window of {window} tokens.")
    return ReaderConfig(window, overlap, question, caps["answer"])


def _windows(questions: pl.DataFrame, reading: ReaderConfig, answerless: int) -> pl.DataFrame:
    """Each window that holds a whole answer, and a few per question that do not."""
    owner, offset, length = sliding_windows(questions["passage_length"].to_numpy(), reading.window, reading.overlap)
    draw = np.random.default_rng(0).random(len(owner))
    windows = questions.select("question", "passage", "first", "last")[owner]
    windows = windows.with_columns(offset=offset, length=length, draw=draw)
    first, last = pl.col("first") - pl.col("offset"), pl.col("last") - pl.col("offset")
    inside = ((first >= 0) & (last < pl.col("length"))).fill_null(False)
    unanswerable = pl.col("first").is_null()
    drawn = pl.col("draw").rank("ordinal").over("question", inside) <= answerless + unanswerable
    return (
        windows.filter(inside | drawn, inside.any().over("question") | unanswerable)
        .with_columns(
            first=pl.when(inside).then(first + 1).otherwise(0), last=pl.when(inside).then(last + 1).otherwise(0)
        )
        .drop("draw")
        .cast(pl.Int32)
    )


def filter_by_length(tokenized: Path, settings: FilterSettings, longest_input: int | None, out: Path) -> dict[str, Any]:
    """Write `windows.parquet`, `reading.json` and `histograms.json`, and return the caps and what each removed."""
    passage_lengths = pl.read_parquet(tokenized / "passages.parquet", columns=["length"], glob=False)["length"]
    questions = pl.read_parquet(tokenized / "questions.parquet", glob=False).with_row_index("question")
    questions = questions.with_columns(
        passage_length=passage_lengths.gather(questions["passage"]),
        question_length=pl.col("ids").list.len(),
        answer_length=(pl.col("last") - pl.col("first") + 1).clip(0),
    )
    lengths = {part: questions[f"{part}_length"] for part in PARTS}
    caps = {part: _cap(lengths[part], getattr(settings, part)) for part in PARTS}
    reading = _reading(caps, min(caps["answer"], _cap(lengths["answer"], _LONG_ANSWER)), settings, longest_input)
    caps["passage"] = reading.window

    over = {part: (lengths[part] > caps[part]).fill_null(False) for part in PARTS}
    removed = {**over, "passage": over["passage"] & (settings.long_passages == "drop")}
    fitting = questions.filter(~(removed["passage"] | removed["question"] | removed["answer"]))
    windows = _windows(fitting.filter(pl.col("answer_length").fill_null(1) > 0), reading, settings.answerless_windows)
    if not (windows["first"] > 0).any():
        raise SpanflowError(f"No training question with an answer is left under the length caps {caps}: see filter.*.")

    windows.write_parquet(out / "windows.parquet")
    write_json(out / "reading.json", asdict(reading))
    histograms = {}
    for part in PARTS:
        seen, counts = np.unique(lengths[part].drop_nulls().to_numpy(), return_counts=True)
        histograms[part] = {"lengths": seen.tolist(), "counts": counts.tolist(), "cap": caps[part]}
    write_json(out / "histograms.json", histograms)
    kept = windows["question"].n_unique()
    return {
        **{f"{part}_cap": caps[part] for part in PARTS},
        **{f"removed_by_{part}_cap": int(removed[part].sum()) for part in PARTS},
        "windowed": int((fitting["passage_length"] > reading.window).sum()),
        "answer_in_no_window": len(fitting) - kept,
        "kept_questions": kept,
        "windows": len(windows),
    }
