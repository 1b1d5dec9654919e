"""Two models' results on the same questions, compared question by question."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.significance import bootstrap_interval, sign_flip_p_value


@dataclass(frozen=True)
class PairedResults:
    """Differences are always B minus A."""

    a: pl.DataFrame
    b: pl.DataFrame

    def where(self, rows: pl.Series) -> Self:
        return type(self)(self.a.filter(rows), self.b.filter(rows))

    def unseen(self) -> Self:
        return self.where(~(self.a["seen"].fill_null(False) | self.b["seen"].fill_null(False)))

    def slices(self) -> list[tuple[str, str, Self]]:
        return [(kind, name, self.where(rows)) for kind, name, rows in results.slices(self.a)]

    @property
    def passage(self) -> np.ndarray:
        return self.a["passage"].to_numpy()

    @property
    def passages(self) -> int:
        return self.a["passage"].n_unique()

    def differences(self, score: str = "f1") -> np.ndarray:
        return (self.b[score] - self.a[score]).to_numpy()

    @property
    def delta(self) -> float:
        return float(self.differences().mean())

    def p_better(self, margin: float = 0.0) -> float:
        return sign_flip_p_value(self.differences() - margin, self.passage)

    def p_worse(self) -> float:
        return sign_flip_p_value(-self.differences(), self.passage)

    def fixed(self) -> list[int]:
        return np.flatnonzero(self.differences("exact_match") > 0).tolist()

    def broken(self) -> list[int]:
        return np.flatnonzero(self.differences("exact_match") < 0).tolist()

    def difference(self) -> dict[str, Any]:
        return {
            "total": len(self.a),
            "f1_a": self.a["f1"].mean(),
            "f1_b": self.b["f1"].mean(),
            "delta_f1": self.delta,
            "interval": bootstrap_interval(self.differences(), self.passage),
        }

    def summary(self) -> dict[str, Any]:
        """The verdict is two-sided, at 5%."""
        p = min(2 * min(self.p_better(), self.p_worse()), 1.0)
        exact, ids = self.differences("exact_match"), self.a["id"]
        return {
            **self.difference(),
            "verdict": "tie" if p > 0.05 else "better" if self.delta > 0 else "worse",
            "p": p,
            "delta_exact_match": float(exact.mean()),
            "exact_match_interval": bootstrap_interval(exact, self.passage),
            "slices": [{"by": kind, "slice": name, **pair.difference()} for kind, name, pair in self.slices()],
            "fixed": ids.gather(self.fixed()).to_list(),
            "broken": ids.gather(self.broken()).to_list(),
        }
