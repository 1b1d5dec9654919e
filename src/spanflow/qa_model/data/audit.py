"""The report of `spanflow check`: what a run would do with each row, and which questions are repeated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, product
from typing import TYPE_CHECKING, Any, NamedTuple

from spanflow.qa_model.data.check import CheckResult, Issue, printable
from spanflow.qa_model.data.split import LEAK_REASON, require_usable, split_questions
from spanflow.qa_model.data.split_record import SPLITS
from spanflow.qa_model.data.text import normalised, normalize_answer_tokens
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

_ANSWERS_COMPARED = 20  # of each side, so that the time stays linear


class _Labelling(NamedTuple):
    """The answers that one row or annotation gives to a question."""

    file: str
    place: str
    id: str
    answers: list[str]


def audit(
    checked: CheckResult, test: CheckResult | None, settings: IngestSettings
) -> tuple[dict[str, Any], dict[str, list[Issue]]]:
    """Return a summary of counts, and the issues behind them by kind.

    Without a `test` set, one is split off as in a run. The summary's `stops` is the error that would stop a run on
    this data, or None.
    """
    test_passages = test.kept.distinct_passages() if test else []
    splits = split_questions(checked, settings, held_out=test_passages, has_test_set=test is not None)
    split_sizes = {split: len(splits.rows[split]) for split in SPLITS}
    if test:
        split_sizes["test"] = len(test.kept)
    try:
        require_usable(checked, test, splits, settings=settings)
        stop_reason = None
    except SpanflowError as error:
        stop_reason = str(error)

    duplicates, contradictions = _repeated_questions(checked)
    overlaps = dict.fromkeys(splits.leaked, LEAK_REASON) | splits.left_out
    summary = {
        **checked.counts(),
        "skipped": len(checked.skipped),
        "duplicated": len(duplicates),
        "contradicted": len(contradictions),
        "parts_or_alternatives": len(checked.could_be_parts),
        "test_overlap": len(splits.leaked),
        "split": split_sizes,
        "files": _counts_by_file(checked),
        "stops": stop_reason,
    }
    issues = {
        "rejections": checked.rejected,
        "skips": checked.skipped,
        "repairs": checked.repaired,
        "contradictions": contradictions,
        "duplicates": duplicates,
        "overlaps": [checked.issue(row, reason) for row, reason in overlaps.items()],
    }
    return summary, issues


def _counts_by_file(checked: CheckResult) -> list[dict[str, Any]]:
    kept = Counter(origin.file for origin in checked.origins)
    repaired = Counter(issue.file for issue in checked.repaired)
    rejected = Counter(issue.file for issue in checked.rejected)
    return [
        {"file": file, "questions": kept[file], "repaired": repaired[file], "rejected": rejected[file]}
        for file in kept | rejected
    ]


def _repeated_questions(checked: CheckResult) -> tuple[list[Issue], list[Issue]]:
    """Find the questions that were already labelled on the same passage, as (duplicates, contradictions).

    A duplicate's answer agrees with the first one's, and a contradiction's does not.
    """
    duplicates = []
    contradictions = []
    for first, later in (*_repeated_votes(checked), *_repeated_kept_questions(checked)):
        is_same_row = (first.file, first.place) == (later.file, later.place)
        first_place = "another of its annotations" if is_same_row else f"{first.file}, {first.place}"
        if not _answers_agree(first.answers, later.answers):
            reason = f"it has {_quote_answer(later.answers)}, but {first_place} has {_quote_answer(first.answers)}"
            contradictions.append(Issue(later.file, later.place, later.id, reason))
        elif not is_same_row:
            duplicates.append(Issue(later.file, later.place, later.id, f"it repeats {first_place}"))
    return duplicates, contradictions


def _repeated_votes(checked: CheckResult) -> Iterator[tuple[_Labelling, _Labelling]]:
    """The first of the annotations that became one question, paired with each of the others."""
    for votes in checked.votes:
        labellings = []
        for file, row, annotation in votes:
            answers = [printable(label.text) for label in annotation.labels]
            labellings.append(_Labelling(file, printable(row.place), printable(row.id or row.place), answers))
        yield from ((labellings[0], later) for later in labellings[1:])


def _repeated_kept_questions(checked: CheckResult) -> Iterator[tuple[_Labelling, _Labelling]]:
    """Pairs of questions that were both kept, since they differ in their ids, or in case or spacing."""

    def labelling(row: int) -> _Labelling:
        question, origin = checked.kept.questions[row], checked.origins[row]
        return _Labelling(origin.file, origin.place, question.id, list(chain(*question.accepted)))

    passage_keys = {passage: " ".join(passage.casefold().split()) for passage in checked.kept.distinct_passages()}
    first_rows: dict[tuple[str, str], int] = {}
    for row, question in enumerate(checked.kept.questions):
        first_row = first_rows.setdefault((passage_keys[question.context], normalised(question.text)), row)
        if first_row != row:
            yield labelling(first_row), labelling(row)


def _answers_agree(answers: list[str], other_answers: list[str]) -> bool:
    """Whether both lists are empty, or an answer in one contains an answer in the other.

    Containing is enough, because labellers differ on where an answer starts and ends.
    """
    if not answers or not other_answers:
        return not answers and not other_answers
    pairs = product(*(map(_comparable, side[:_ANSWERS_COMPARED]) for side in (answers, other_answers)))
    return any(answer in other or other in answer for answer, other in pairs)


def _comparable(answer: str) -> str:
    """The answer's normalised words, with a space at each end so that `in` matches only whole words."""
    words = normalised(" ".join(normalize_answer_tokens(answer)))
    return f" {words} "


def _quote_answer(answers: list[str]) -> str:
    return repr(answers[0][:60]) if answers else "no answer"
