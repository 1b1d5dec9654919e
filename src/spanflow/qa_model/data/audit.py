"""What `spanflow check` reports: the fate of every row, and the kept questions that deserve a second look."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from spanflow.qa_model.data.check import CheckResult, Issue
from spanflow.qa_model.data.split import LEAK, SPLITS, require_usable, split
from spanflow.qa_model.data.text import normalised, normalize_answer_tokens
from spanflow.qa_model.errors import SpanflowError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings


def audit(
    checked: CheckResult, test: CheckResult | None, settings: IngestSettings
) -> tuple[dict[str, Any], dict[str, list[Issue]]]:
    """The counts, and a note for each row that they count. Without a `test` set, one is split off as in a run."""
    rows = split(checked, settings, test.kept.passages()[0] if test else (), has_test_set=bool(test)).rows
    repeats = list(_repeats(checked))
    notes = {
        "rejections": checked.rejected,
        "repairs": checked.repaired,
        "contradictions": [note for agrees, note in repeats if not agrees],
        "duplicates": [note for agrees, note in repeats if agrees],
        "overlaps": [checked.note(row, LEAK) for row in rows[LEAK]],
    }
    tallies: dict[str, list[Any]] = {
        "questions": checked.origins,
        "repaired": checked.repaired,
        "rejected": checked.rejected,
    }
    by_file = {name: Counter(each.file for each in listed) for name, listed in tallies.items()}
    try:
        require_usable(checked, test, rows, settings)
        stops = None
    except SpanflowError as error:
        stops = str(error)
    summary = {
        **checked.counts(),
        "duplicated": len(notes["duplicates"]),
        "contradicted": len(notes["contradictions"]),
        "test_overlap": len(notes["overlaps"]),
        "split": {side: len(rows[side]) for side in SPLITS} | ({"test": len(test.kept)} if test else {}),
        "files": [
            {"file": file, **{name: counts[file] for name, counts in by_file.items()}}
            for file in by_file["questions"] | by_file["rejected"]
        ],
        "stops": stops,
    }
    return summary, notes


def _repeats(checked: CheckResult) -> Iterator[tuple[bool, Issue]]:
    """Each question that has been asked of its passage before, and whether the two answers agree."""
    questions, first_row = checked.kept.questions, dict[tuple[str, str], int]()
    plain = {text: " ".join(text.casefold().split()) for text in checked.kept.passages()[0]}
    for row, question in enumerate(questions):
        if (first := first_row.setdefault((plain[question.context], normalised(question.text)), row)) != row:
            where = f"{checked.origins[first].file}, {checked.origins[first].place}"
            if _agree(questions[first].answers, question.answers):
                yield True, checked.note(row, f"it repeats {where}")
            else:
                here, there = (
                    repr(each.answers[0][:60]) if each.answers else "no answer" for each in (question, questions[first])
                )
                yield False, checked.note(row, f"it has {here}, but {where} has {there}")


def _agree(these: list[str], those: list[str]) -> bool:
    """Labellers differ on where an answer starts and ends, so one that lies within the other agrees with it."""
    a, b = (
        [f" {normalised(' '.join(normalize_answer_tokens(text)))} " for text in answers] for answers in (these, those)
    )
    return any(x in y or y in x for x in a for y in b) if a and b else a == b
