"""Where two models answer differently, on questions that have no labels. It cannot say which of them is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.evaluation.pages import MAX_EXAMPLES, marked_pieces, render_page
from spanflow.qa_model.evaluation.significance import bootstrap_interval
from spanflow.qa_model.evaluation.slices import SLICES, own_slice_table, slice_columns
from spanflow.qa_model.inference.answer import Answer
from spanflow.qa_model.inference.rows import spans_of

# The ways in which two answers can differ, in the order that they are shown.
KINDS = {
    "different": "Different answers",
    "only_a": "Only A answers",
    "only_b": "Only B answers",
    "overlapping": "Answers that share some words",
}
_SAME = "same"


class AnswerPair(NamedTuple):
    """One question, and what each model made of it."""

    row: Row  # with its `passages`
    times_asked: int
    a: Answer
    b: Answer

    @property
    def kind(self) -> str:
        """A key of KINDS, or "same" for answers that exact match would not tell apart."""
        if not self.a.answer and not self.b.answer:
            return _SAME
        if not self.a.answer or not self.b.answer:
            return "only_a" if self.a.answer else "only_b"
        scores = squad_scores([self.row.question], [[self.a.texts]], [self.b.texts])
        if scores.exact_match[0]:
            return _SAME
        return "overlapping" if scores.f1[0] else "different"


@dataclass(frozen=True)
class Disagreement:
    """The answers of models A and B to the same questions."""

    labels: tuple[str, str]
    pairs: Sequence[AnswerPair]

    def summary(self, own_slices: Sequence[str] = ()) -> dict[str, Any]:
        """Return the comparison as `spanflow compare --json` has it. Rates are percentages of the questions."""
        questions = self._questions()
        differs = np.array([100.0 * (pair.kind != _SAME) for pair in self.pairs])
        _, passage_of_question = questions.passages()
        groups = self._by_kind()
        return {
            "a": _side(self.labels[0], [pair.a for pair in self.pairs]),
            "b": _side(self.labels[1], [pair.b for pair in self.pairs]),
            "total": len(self.pairs),
            "disagreement": float(differs.mean()),
            "disagreement_interval": bootstrap_interval(differs, np.array(passage_of_question)),
            "kinds": {kind: len(pairs) for kind, pairs in groups.items()},
            "slices": _slices(questions, differs, own_slices),
            "disagreements": [_record(pair, kind) for kind, pairs in groups.items() for pair in pairs],
        }

    def render(self, summary: dict[str, Any]) -> str:
        """Return the HTML report, given the `summary` with the counts that `compare` adds."""
        examples = {
            kind: [(pair, _marked_passages(pair)) for pair in pairs[:MAX_EXAMPLES]]
            for kind, pairs in self._by_kind().items()
        }
        models = {"a": summary["a"], "b": summary["b"]}
        return render_page("disagreement.html", summary=summary, models=models, titles=KINDS, examples=examples)

    def _questions(self) -> QuestionSet:
        """Each question with the passage that B answered from."""
        return QuestionSet(
            [Question("", row.passages[b.passage], row.question, [], extras=row.extras) for row, _, _, b in self.pairs]
        )

    def _by_kind(self) -> dict[str, list[AnswerPair]]:
        """The pairs that differ. First come the questions asked most often, and then those that both are surest of."""
        groups: dict[str, list[AnswerPair]] = {kind: [] for kind in (*KINDS, _SAME)}
        for pair in sorted(self.pairs, key=lambda pair: (-pair.times_asked, -min(pair.a.score, pair.b.score))):
            groups[pair.kind].append(pair)
        del groups[_SAME]
        return groups


def _side(label: str, answers: Sequence[Answer]) -> dict[str, Any]:
    scores = [answer.score for answer in answers if answer.answer]
    return {
        "label": label,
        "answer_rate": 100 * len(scores) / len(answers),
        "mean_score": fmean(scores) if scores else None,
    }


def _slices(questions: QuestionSet, differs: np.ndarray, own_slices: Sequence[str]) -> list[dict[str, Any]]:
    usual = slice_columns(questions)
    groupings = [(kind, usual[kind], SLICES[kind]) for kind in ("question_type", "passage_length")]
    for column in own_slice_table(questions, own_slices):
        groupings.append((column.name, column.to_list(), column.unique().sort().to_list()))

    slices = []
    for kind, slice_of_question, names in groupings:
        for name in names:
            inside = differs[np.array(slice_of_question) == name]
            if len(inside):
                slices.append({"by": kind, "slice": name, "total": len(inside), "disagreement": float(inside.mean())})
    return slices


def _record(pair: AnswerPair, kind: str) -> dict[str, Any]:
    row = pair.row
    record = {"id": row.id or row.place, "question": row.question, "times_asked": pair.times_asked, "kind": kind}
    for name, answer in (("a", pair.a), ("b", pair.b)):
        record[name] = {"answer": answer.text, "score": answer.score, "passage": answer.passage}
    return record


def _marked_passages(pair: AnswerPair) -> list[list[tuple[str, str]]]:
    """The pieces of each passage that an answer is from."""
    answers = {name: answer for name, answer in (("a", pair.a), ("b", pair.b)) if answer.answer}
    marked = []
    for index in dict.fromkeys(answer.passage for answer in answers.values()):
        spans = {name: spans_of(answer) for name, answer in answers.items() if answer.passage == index}
        marked.append(marked_pieces(pair.row.passages[index], spans))
    return marked
