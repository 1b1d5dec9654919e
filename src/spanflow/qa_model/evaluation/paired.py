"""Two models' results on the same questions, compared question by question."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.significance import bootstrap_interval, sign_flip_p_value

_VERDICT_ALPHA = 0.05


@dataclass(frozen=True)
class PairedResults:
    """The results tables (see results.py) of models A and B, row for row. Differences are always B minus A."""

    a: pl.DataFrame
    b: pl.DataFrame

    def filter(self, mask: pl.Series) -> Self:
        return type(self)(self.a.filter(mask), self.b.filter(mask))

    def unseen(self) -> Self:
        """Leave out the questions on passages that either model is known to have learnt from."""
        seen = self.a["seen"].fill_null(False) | self.b["seen"].fill_null(False)
        return self.filter(~seen)

    def slices(self) -> list[tuple[str, str, Self]]:
        """Return the kind, the name and the results of each slice that has questions."""
        return [(kind, name, self.filter(mask)) for kind, name, mask in results.slices(self.a)]

    @property
    def passage_ids(self) -> np.ndarray:
        """The passage of each question."""
        return self.a["passage"].to_numpy()

    @property
    def passages(self) -> int:
        """The number of different passages."""
        return self.a["passage"].n_unique()

    def differences(self, column: str = "f1") -> np.ndarray:
        """Return B's score minus A's, for each question."""
        return (self.b[column] - self.a[column]).to_numpy()

    @property
    def delta(self) -> float:
        """B's mean F1 minus A's."""
        return float(self.differences().mean())

    def p_better(self, margin: float = 0.0) -> float:
        """Return the one-sided p-value for B being better than A by more than `margin` F1 points."""
        return sign_flip_p_value(self.differences() - margin, self.passage_ids)

    def p_worse(self) -> float:
        """Return the one-sided p-value for B being worse than A."""
        return sign_flip_p_value(-self.differences(), self.passage_ids)

    def fixed(self) -> list[int]:
        """Return the rows where B has an exact match and A does not."""
        return np.flatnonzero(self.differences("exact_match") > 0).tolist()

    def broken(self) -> list[int]:
        """Return the rows where A has an exact match and B does not."""
        return np.flatnonzero(self.differences("exact_match") < 0).tolist()

    def difference(self) -> dict[str, Any]:
        """Return both mean F1 scores, and their difference with its 95% confidence interval."""
        return {
            "total": len(self.a),
            "f1_a": self.a["f1"].mean(),
            "f1_b": self.b["f1"].mean(),
            "delta_f1": self.delta,
            "interval": bootstrap_interval(self.differences(), self.passage_ids),
        }

    def summary(self) -> dict[str, Any]:
        """Return the whole comparison, as `spanflow compare --json` has it. The verdict is from a two-sided test."""
        p_value = min(2 * min(self.p_better(), self.p_worse()), 1.0)
        if p_value > _VERDICT_ALPHA:
            verdict = "tie"
        elif self.delta > 0:
            verdict = "better"
        else:
            verdict = "worse"
        exact_match_differences = self.differences("exact_match")
        return {
            **self.difference(),
            "verdict": verdict,
            "p": p_value,
            "delta_exact_match": float(exact_match_differences.mean()),
            "exact_match_interval": bootstrap_interval(exact_match_differences, self.passage_ids),
            "slices": [{"by": kind, "slice": name, **pair.difference()} for kind, name, pair in self.slices()],
            "fixed": self.a["id"].gather(self.fixed()).to_list(),
            "broken": self.a["id"].gather(self.broken()).to_list(),
        }
