"""The report of `spanflow check`: what a run would do with each row, and which questions are repeated."""

from __future__ import annotations

from collections import Counter
from itertools import product
from typing import TYPE_CHECKING, Any

from spanflow.qa_model.data.check import CheckResult, Issue
from spanflow.qa_model.data.split import LEAK_REASON, SPLITS, require_usable, split_questions
from spanflow.qa_model.data.text import normalised, normalize_answer_tokens
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings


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
    summary = {
        **checked.counts(),
        "duplicated": len(duplicates),
        "contradicted": len(contradictions),
        "test_overlap": len(splits.leaked),
        "split": split_sizes,
        "files": _counts_by_file(checked),
        "stops": stop_reason,
    }
    issues = {
        "rejections": checked.rejected,
        "repairs": checked.repaired,
        "contradictions": contradictions,
        "duplicates": duplicates,
        "overlaps": [checked.issue(row, LEAK_REASON) for row in splits.leaked],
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
    """Find the questions that were already asked of the same passage, as (duplicates, contradictions).

    A duplicate's answer agrees with the first one's, and a contradiction's does not.
    """
    questions = checked.kept.questions
    passage_keys = {passage: " ".join(passage.casefold().split()) for passage in checked.kept.distinct_passages()}
    first_rows: dict[tuple[str, str], int] = {}
    duplicates = []
    contradictions = []
    for row, question in enumerate(questions):
        key = (passage_keys[question.context], normalised(question.text))
        first_row = first_rows.setdefault(key, row)
        if first_row == row:
            continue
        first_answers = questions[first_row].answers
        first_origin = checked.origins[first_row]
        first_place = f"{first_origin.file}, {first_origin.place}"
        if _answers_agree(first_answers, question.answers):
            duplicates.append(checked.issue(row, f"it repeats {first_place}"))
        else:
            reason = f"it has {_quote_answer(question.answers)}, but {first_place} has {_quote_answer(first_answers)}"
            contradictions.append(checked.issue(row, reason))
    return duplicates, contradictions


def _answers_agree(answers: list[str], other_answers: list[str]) -> bool:
    """Whether both lists are empty, or an answer in one contains an answer in the other.

    Containing is enough, because labellers differ on where an answer starts and ends.
    """
    if not answers or not other_answers:
        return not answers and not other_answers
    pairs = product(map(_comparable, answers), map(_comparable, other_answers))
    return any(answer in other or other in answer for answer, other in pairs)


def _comparable(answer: str) -> str:
    """The answer's normalised words, with a space at each end so that `in` matches only whole words."""
    words = normalised(" ".join(normalize_answer_tokens(answer)))
    return f" {words} "


def _quote_answer(answers: list[str]) -> str:
    return repr(answers[0][:60]) if answers else "no answer"
