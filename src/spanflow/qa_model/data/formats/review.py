"""Reading the files that `spanflow suggest` wrote, in which a suggestion is a label only once it has been accepted."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from spanflow.qa_model.data.formats.answers import Answer, listed_annotations
from spanflow.qa_model.data.formats.columns import Conventions, folded
from spanflow.qa_model.data.formats.markers import marker_key
from spanflow.qa_model.data.formats.rows import NO_ANSWER, SKIPPED, Annotation, Label
from spanflow.qa_model.data.formats.values import as_list, parse_collection, parse_flag, parse_text
from spanflow.qa_model.data.text import find_whole_words

SUGGESTION = "suggestion"  # the model's answer, for a person to read
SUGGESTED_SPANS = "suggested_spans"  # the same as JSON, with the start and end of each part
ACCEPT = "accept"
CHOSEN_AS = "chosen_as"  # how the question came to be in the file, which is one of these two:
RANDOM = "random"  # so it may be tested on
UNSURE = "unsure"  # so it is harder than most, and is never tested on

NOTHING_SUGGESTED = "(no answer)"
_NUMBER_OR_DATE = re.compile(r"(?=.*\d)[\W\d]*+[A-Za-z]{0,3}[\W\d]*+")
_APPROVALS = {"ok", "okay", "accept", "accepted", "correct", "right", "✓", "✔", "✔️", "✅", "☑"}


def chosen_as(columns: Mapping[str, Any]) -> str | None:
    """RANDOM or UNSURE for a question with these columns, or None if `suggest` did not choose it."""
    how = marker_key(str(_cell(columns, CHOSEN_AS)))
    return how if how in (RANDOM, UNSURE) else None


def reviewed(record: Mapping[str, Any], context: str, conventions: Conventions) -> tuple[Annotation, ...]:
    """For a record with no answer: its suggestion if that is accepted, a skip if not, or nothing if it has none."""
    is_for_review = chosen_as(record) or _names(tuple(record)).keys() >= {SUGGESTION, ACCEPT}
    if not is_for_review:
        return ()
    mark = parse_text(_cell(record, ACCEPT), "mark under 'accept'")
    if mark.strip().casefold() not in _APPROVALS and not parse_flag(mark, "mark under 'accept'"):
        return (SKIPPED,)

    suggestion = parse_text(_cell(record, SUGGESTION), SUGGESTION)
    parts = _suggested_parts(record, context)
    if suggestion == NOTHING_SUGGESTED:
        return (NO_ANSWER,)
    if parts and _is_unedited(suggestion, "; ".join(part.text for part in parts), context):
        return (Annotation(parts, is_one_answer=True),)
    edited = Answer(suggestion, start=parts[0].start if parts else None)
    return listed_annotations(edited, context, conventions, is_answerable=True) or (SKIPPED,)


def _is_unedited(cell: str, suggested: str, context: str) -> bool:
    """Whether the cell has the suggestion, perhaps as a spreadsheet respells it: 3.5 for 3.50, or May-20."""
    if cell == suggested:
        return True
    is_number_or_date = _NUMBER_OR_DATE.fullmatch(cell) and any(map(str.isdigit, suggested))
    return bool(is_number_or_date) and find_whole_words(cell, context) is None


def _suggested_parts(record: Mapping[str, Any], context: str) -> tuple[Label, ...]:
    parts = []
    for span in as_list(parse_collection(_cell(record, SUGGESTED_SPANS))):
        match span:
            case [int(start), int(end)] if 0 <= start < end <= len(context):
                parts.append(Label(context[start:end], start))
    return tuple(parts)


def _cell(record: Mapping[str, Any], column: str) -> Any:
    name = _names(tuple(record)).get(folded(column))
    return record[name] if name else None


@lru_cache(maxsize=256)
def _names(names: tuple[str, ...]) -> dict[str, str]:
    """Each name by its folded form, since people retype headers."""
    return {folded(name): name for name in names}
