"""Making measurements, each in a fresh process, and keeping them on disk so that a stopped benchmark can resume."""

import json
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

Metrics = dict[str, Any]
STANDARD_METRICS = ("seconds", "gigabytes", "peak")  # every measurement has these
_TORCH_DEFAULT_SPIN = {"GOMP_SPINCOUNT": "300000"}


@dataclass(frozen=True)
class Measurements:
    """A folder with a JSON file for each measurement made so far. Benchmarks also keep their data and models in it."""

    folder: Path

    def measure(
        self, name: str, function: Callable[..., Metrics], *args: Any, spin_threads: bool = False, **kwargs: Any
    ) -> Metrics:
        """Call `function` in a fresh process, unless `name` is already measured, and return its metrics.

        Added to them are `seconds`, the `gigabytes` of memory that it took beyond the imports, and the `peak` in all.

        Importing spanflow stops torch's idle threads from spinning. A baseline is given `spin_threads`, which restores
        torch's default, as that is faster on an idle machine.
        """
        path = self.folder / f"{name}.json"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            variables = _TORCH_DEFAULT_SPIN if spin_threads else {}
            with patch.dict(os.environ, variables), ProcessPoolExecutor(1, get_context("spawn")) as pool:
                metrics = pool.submit(_call_and_measure, function, args, kwargs).result()
            path.write_text(json.dumps(metrics))
        return json.loads(path.read_text())


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    """All columns but the first are aligned right."""
    alignment = ["---"] + ["--:" for _ in header[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def absolute_path(text: str) -> Path:
    return Path(text).absolute()


def _call_and_measure(function: Callable[..., Metrics], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Metrics:
    peak_before = _peak_gigabytes()
    started = time.perf_counter()
    metrics = function(*args, **kwargs)
    seconds = time.perf_counter() - started
    peak = _peak_gigabytes()
    return {"seconds": seconds, "gigabytes": peak - peak_before, "peak": peak, **metrics}


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
