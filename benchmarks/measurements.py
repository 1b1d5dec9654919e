"""Measurements, each made in a fresh process and kept on disk, so that a benchmark that is stopped can go on."""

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

Figures = dict[str, float]


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _measured(function: Callable[..., Figures], *arguments: Any) -> Figures:
    started, before = time.perf_counter(), _peak_gigabytes()
    figures = function(*arguments)
    return {
        "seconds": time.perf_counter() - started,
        "gigabytes": (peak := _peak_gigabytes()) - before,
        "peak": peak,
        **figures,
    }


@dataclass(frozen=True)
class Ledger:
    folder: Path

    def measure(self, name: str, function: Callable[..., Figures], *arguments: Any, peer: bool = False) -> Figures:
        """The function's own figures, with the seconds and the memory that it took after both sides' imports.

        Importing spanflow stops torch's threads from spinning. A `peer` keeps torch's default, which is quicker alone.
        """
        path = self.folder / f"{name}.json"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            variables = {"GOMP_SPINCOUNT": "300000"} if peer else {}
            with patch.dict(os.environ, variables), ProcessPoolExecutor(1, get_context("spawn")) as pool:
                path.write_text(json.dumps(pool.submit(_measured, function, *arguments).result()))
        return json.loads(path.read_text())


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
