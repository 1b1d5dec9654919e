"""The distinct questions of a server's log, or of any files, whether they are labelled or not."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from spanflow.qa_model.data.check import Issue, passages_to_answer, printable
from spanflow.qa_model.data.fingerprints import stable_hash
from spanflow.qa_model.data.formats import Columns, Files, Row, read_rows
from spanflow.qa_model.data.questions import gc_paused
from spanflow.qa_model.data.split_record import question_key
from spanflow.qa_model.data.text import normalised
from spanflow.qa_model.errors import SpanflowError

Keys = tuple[float, ...]  # a question's `question_key` with each of its passages


@dataclass
class Traffic:
    """Questions that a model can be asked. Those that differ only in case, spacing or punctuation count as one."""

    rows: dict[Keys, Row] = field(default_factory=dict)  # the first row of each, with its `passages` filled in
    asked: Counter[Keys] = field(default_factory=Counter)  # in rows with no label
    labelled: set[float] = field(default_factory=set)
    handed_out: set[float] = field(default_factory=set)  # those that a reviewer has skipped, or has yet to come to
    unreadable: list[Issue] = field(default_factory=list)
    has_served_requests: bool = False

    @classmethod
    @gc_paused()
    def read(cls, files: Files, columns: Columns | None = None) -> Self:
        traffic = cls()
        for name, path in files:
            for row in read_rows(path, name, columns):
                traffic._add(name, row)
        if traffic.unreadable and not traffic.rows:
            first = traffic.unreadable[0]
            raise SpanflowError(f"None of the rows can be answered. In {first.file}, {first.place}, {first.reason}.")
        return traffic

    def times_asked(self, row: Row) -> int:
        return max(self.asked[_keys(row.question, row.passages)], 1)

    def count_labelled(self) -> int:
        return sum(not self.labelled.isdisjoint(keys) for keys in self.rows)

    def is_mostly_unlabelled(self) -> bool:
        """Whether most questions are not labelled, leaving aside those that reviewers passed over if any is."""
        labelled = self.count_labelled()
        unlabelled = len(self.rows) - labelled
        passed_over = len(self.handed_out - self.labelled) if labelled else 0
        return unlabelled - passed_over > labelled

    def _add(self, file: str, row: Row) -> None:
        passages, error = passages_to_answer(row)
        if error:
            self.unreadable.append(Issue(file, printable(row.place), row.id and printable(row.id), error))
            return
        keys = _keys(row.question, passages)
        if keys not in self.rows:
            self.rows[keys] = row._replace(passages=passages)
        if any(annotation.votes for annotation in row.annotations):
            self.labelled.update(keys)
            return
        self.asked[keys] += 1
        self.has_served_requests |= "served_by" in row.extras
        if row.annotations:
            self.handed_out.update(keys)


def key_of(question: str, passage: str) -> float:
    return question_key(question, _passage_key(passage))


def sample(questions: Iterable[Keys], size: int, seed: str = "") -> list[Keys]:
    """Up to `size` of the questions, in a random order that does not depend on the order of the files."""
    return heapq.nsmallest(size, questions, key=lambda keys: stable_hash(f"{seed} {keys}"))


def _keys(question: str, passages: Iterable[str]) -> Keys:
    return tuple(key_of(question, passage) for passage in passages)


@lru_cache(maxsize=256)
def _passage_key(passage: str) -> float:
    return stable_hash(normalised(passage))
