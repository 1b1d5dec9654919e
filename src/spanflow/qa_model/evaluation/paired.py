"""Two models' results on the same questions, compared question by question."""

from dataclasses import dataclass, field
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
    own_slices: pl.DataFrame = field(default_factory=pl.DataFrame)  # from `own_slice_table`, if there are any

    def filter(self, mask: pl.Series) -> Self:
        own_slices = self.own_slices.filter(mask) if self.own_slices.width else self.own_slices
        return type(self)(self.a.filter(mask), self.b.filter(mask), own_slices)

    @property
    def seen(self) -> pl.Series:
        """Whether either model is known to have learnt from each question's passage."""
        return self.a["seen"].fill_null(False) | self.b["seen"].fill_null(False)

    def unseen(self) -> Self:
        """Leave out the questions that either model has `seen`."""
        return self.filter(~self.seen)

    def slices(self) -> list[tuple[str, str, Self]]:
        """Return the kind, the name and the results of each slice that has questions."""
        masks = results.slices(self.a)
        for column in self.own_slices:
            masks += [(column.name, name, column == name) for name in column.unique().sort()]
        return [(kind, name, self.filter(mask)) for kind, name, mask in masks]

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

    def p_different(self) -> float:
        """Return the two-sided p-value."""
        return min(2 * min(self.p_better(), self.p_worse()), 1.0)

    def verdict(self) -> str:
        """Return "better", "worse" or "tie" for B, by the two-sided test."""
        if self.p_different() > _VERDICT_ALPHA:
            return "tie"
        return "better" if self.delta > 0 else "worse"

    def changes(self) -> dict[str, list[int]]:
        """Return the rows whose score has changed.

        B has `fixed` or `broken` those where only one model has an exact match. The rest are `improved` or
        `worsened`.
        """
        exact_match = self.differences("exact_match")
        partial = np.where(exact_match == 0, self.differences(), 0)
        masks = {"fixed": exact_match > 0, "broken": exact_match < 0, "improved": partial > 0, "worsened": partial < 0}
        return {change: np.flatnonzero(mask).tolist() for change, mask in masks.items()}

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
        """Return the whole comparison, as `spanflow compare --json` has it."""
        exact_match_differences = self.differences("exact_match")
        return {
            **self.difference(),
            "verdict": self.verdict(),
            "p": self.p_different(),
            "p_better": self.p_better(),
            "delta_exact_match": float(exact_match_differences.mean()),
            "exact_match_interval": bootstrap_interval(exact_match_differences, self.passage_ids),
            "slices": [{"by": kind, "slice": name, **pair.difference()} for kind, name, pair in self.slices()],
            **{change: self.a["id"].gather(rows).to_list() for change, rows in self.changes().items()},
        }
