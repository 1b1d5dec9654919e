"""spanflow and its peer in turn on this machine, as Markdown: python benchmarks/run.py TRAIN DEV VECTORS

TRAIN and DEV are gzipped SQuAD files, and VECTORS is a GloVe file. It needs the `benchmarks` extra and an idle machine.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import ours
import peer


def _measured(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result if isinstance(result, ours.Job) else None


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """In a fresh process that has done both sides' imports."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, function, *arguments).result()


def _row(job: str, unit: str, theirs: float, mine: float) -> None:
    ratio = theirs / mine if unit == "s" else mine / theirs
    print(f"| {job} | {theirs:,.1f} {unit} | {mine:,.1f} {unit} | {ratio:.1f}x |", flush=True)


def main(train: Path, dev: Path, vectors: Path) -> None:
    print("| Job | Peer | spanflow | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        seconds, job = _timed(ours.prepare, train, Path(name, "fast"), "fast", dev)
        _row("Preparing SQuAD train, against `datasets.map`", "s", _timed(peer.prepare, train)[0], seconds)

        speed = ours.train(job, steps=40)
        _row(
            "Training `fast`, against `Trainer` as `run_qa.py` sets it", "windows/s", peer.train(train, False, 6), speed
        )
        _row(
            "The same, against `Trainer` grouped by length, no dropout", "windows/s", peer.train(train, True, 40), speed
        )

        for preset in ("bilinear", "affinity"):
            job = ours.prepare(dev, Path(name, preset), preset, vectors=vectors)
            speeds = ours.train(job, 80, copies=True), ours.train(job, 160)
            _row(f"Training `{preset}`, against padded batches with a passage per question", "windows/s", *speeds)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
