"""The record of how a model's earlier versions split their data, by which a passage stays in its split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from spanflow.qa_model.data.fingerprints import (
    fingerprints_in_order,
    merge_fingerprints,
    share_seen,
    stable_hash,
    were_seen,
)
from spanflow.qa_model.data.passages import HashedPassage
from spanflow.qa_model.data.text import normalised

SPLITS = ("train", "validation", "test")

_EDGE_FINGERPRINTS = 2  # a passage runs on from another if it starts or ends with this many of its fingerprints
_MAX_EDGE_REPEATS = 2  # a fingerprint that more passages have is boilerplate


def question_key(question: str, passage_key: float) -> float:
    """What a question on one passage is known by, whatever its case, spacing and punctuation. Records store it."""
    return stable_hash(f"{passage_key!r} {normalised(question) or question}")


class Past(NamedTuple):
    """What earlier versions did with one passage."""

    split: str | None = None  # if it is on record
    learnt: bool = False  # it was trained or validated on
    near_learnt: bool = False  # it shares text with a passage that was
    near_tested: bool = False  # it shares text with a test passage


@dataclass(frozen=True)
class SplitRecord:
    """The split of every passage that a lineage has used. It keeps hashes, and no text.

    Of a model that has no record of its own, only `learnt` is known, and perhaps its test passages.
    """

    split_of: dict[float, str] = field(default_factory=dict)  # by the passage's key
    learnt: np.ndarray = field(default_factory=lambda: merge_fingerprints([]))  # of train and validation passages
    tested: np.ndarray = field(default_factory=lambda: merge_fingerprints([]))  # of test passages
    shares: tuple[float, ...] = ()  # the latest ingest.validation and ingest.test, if known
    questions: np.ndarray = field(default_factory=lambda: np.empty(0))  # the `question_key` of each one that was used

    def __bool__(self) -> bool:
        return bool(self.split_of) or len(self.learnt) > 0

    @classmethod
    def of(
        cls,
        placed: Iterable[tuple[HashedPassage, str]],
        shares: tuple[float, ...] = (),
        questions: Iterable[tuple[str, HashedPassage]] = (),
    ) -> Self:
        """The record of these passages, each with its split, and of these questions, each with its passage."""
        split_of = {}
        learnt: list[np.ndarray] = []
        tested: list[np.ndarray] = []
        for passage, split in placed:
            split_of[passage.key] = split
            (tested if split == "test" else learnt).append(passage.fingerprints)
        keys = np.unique([question_key(question, passage.key) for question, passage in questions])
        return cls(split_of, merge_fingerprints(learnt), merge_fingerprints(tested), shares, keys)

    def followed_by(self, later: Self) -> Self:
        """Both records as one. The later one decides where they differ, but what was learnt is never a test passage."""
        split_of = self.split_of | later.split_of
        for key, split in self.split_of.items():
            if split_of[key] == "test":
                split_of[key] = split
        learnt = merge_fingerprints([self.learnt, later.learnt])
        tested = merge_fingerprints([self.tested, later.tested])
        questions = np.union1d(self.questions, later.questions)
        return type(self)(split_of, learnt, tested, later.shares or self.shares, questions)

    def look_up(self, passages: Sequence[HashedPassage]) -> list[Past]:
        """The past of each passage."""
        if not self:
            return [Past()] * len(passages)
        prints = [passage.fingerprints for passage in passages]
        splits = [self.split_of.get(passage.key) for passage in passages]
        learnt = (share_seen(prints, self.learnt) == 1).tolist()
        near_learnt = were_seen(prints, self.learnt).tolist()
        near_tested = were_seen(prints, self.tested).tolist()

        # Passages that are here can be compared word by word. Of the rest, only the fingerprints are left.
        known = [prints[row] for row, split in enumerate(splits) if split or learnt[row]]
        distinct, repeats = np.unique(np.concatenate(prints), return_counts=True)
        boilerplate = distinct[repeats > _MAX_EDGE_REPEATS]
        ignored = merge_fingerprints([*known, boilerplate])
        absent_learnt = np.setdiff1d(self.learnt, ignored, assume_unique=True)
        absent_tested = np.setdiff1d(self.tested, ignored, assume_unique=True)

        pasts = []
        for row, (passage, split) in enumerate(zip(passages, splits)):
            if split in ("train", "validation"):
                pasts.append(Past(split, learnt=True))
            elif learnt[row]:
                pasts.append(Past(learnt=True))
            elif split:
                pasts.append(Past(split))
            else:
                edges = _edges(passage, boilerplate)
                pasts.append(
                    Past(
                        near_learnt=near_learnt[row] or bool((share_seen(edges, absent_learnt) == 1).any()),
                        near_tested=near_tested[row] or bool((share_seen(edges, absent_tested) == 1).any()),
                    )
                )
        return pasts

    def save(self, path: Path) -> None:
        keys: dict[str, list[float]] = {split: [] for split in SPLITS}
        for key, split in sorted(self.split_of.items()):
            keys[split].append(key)
        arrays = {name: np.array(values, np.float64) for name, values in [*keys.items(), ("shares", self.shares)]}
        save_file({**arrays, "learnt": self.learnt, "tested": self.tested, "questions": self.questions}, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = load_file(path)
        split_of = {key: split for split in SPLITS for key in arrays[split].tolist()}
        shares = tuple(arrays["shares"].tolist())
        return cls(split_of, arrays["learnt"], arrays["tested"], shares, arrays.get("questions", np.empty(0)))


def _edges(passage: HashedPassage, boilerplate: np.ndarray) -> list[np.ndarray]:
    """The passage's first few and last few fingerprints, which a neighbouring chunk would have too."""
    in_order = fingerprints_in_order(passage.words)
    if len(boilerplate):
        nearest = boilerplate.searchsorted(in_order).clip(max=len(boilerplate) - 1)
        in_order = in_order[boilerplate[nearest] != in_order]
    if len(in_order) < _EDGE_FINGERPRINTS:
        return []
    return [in_order[:_EDGE_FINGERPRINTS], in_order[-_EDGE_FINGERPRINTS:]]
