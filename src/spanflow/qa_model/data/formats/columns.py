"""Which column plays which role. Two equally good candidates are an error, since a guess could be wrong."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

Columns = Mapping[Any, str]  # the user's own name for a role

# For each role, groups of usual names. A later group counts only if no column has a name from an earlier one.
USUAL_NAMES = {
    "question": ("question questions question_text", "query"),
    "context": ("context contexts context_text passage passage_text paragraph", "text content", "document"),
    "answer": ("answer answers answer_text answers.text",),
    "start": ("answer_start answers.answer_start answer_offset", "start start_char start_index offset"),
    "id": ("question_id qid", "id"),
    "document": ("document_id doc_id", "title document_title", "document"),
    "impossible": ("is_impossible impossible unanswerable is_unanswerable no_answer",),
}


class ShapeError(ValueError):
    """This is not a record or a table of questions at all."""


def folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _named(wanted: Sequence[str], names: Mapping[int, str]) -> list[int]:
    keys = set(map(folded, wanted)) - {""}
    return [at for at, name in names.items() if folded(name) in keys]


@lru_cache(maxsize=256)
def _candidates(names: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    """The best columns for each role. The user's names are served first, and a column plays one role."""
    free = dict(enumerate(names))
    found = {}
    for role, own in columns:
        if matches := [at for at, name in free.items() if name == own] or _named([own], free):
            found[role] = matches
    for role, groups in USUAL_NAMES.items():
        free = {at: name for at, name in free.items() if not any(at in taken for taken in found.values())}
        for group in groups:
            if role not in found and (matches := _named(group.split(), free)):
                found[role] = matches
    return found


def missing_roles(names: Sequence[str], columns: Columns) -> list[str]:
    found = _candidates(tuple(names), tuple(columns.items()))
    return [role for role in ("question", "context") if role not in found]


def find_roles(names: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each role among `names`."""
    if missing := missing_roles(names, columns):
        shown = ", ".join(repr(name[:40]) for name in names[:12] if name) or "nothing"
        raise ShapeError(
            f"it has no {' or '.join(missing)} column among {shown} "
            f"(name yours with --set ingest.columns.{missing[0]}=NAME)"
        )
    found = _candidates(tuple(names), tuple(columns.items()))
    for role, matches in found.items():
        if len(matches) > 1:
            choice = f", or choose with --set ingest.columns.{role}=NAME" if role != "impossible" else ""
            rivals = " and ".join(repr(names[at]) for at in matches)
            raise ShapeError(f"{rivals} could each be the {role} column (rename one{choice})")
    return {role: at for role, (at,) in found.items()}


def by_role(record: Mapping[str, Any], columns: Columns) -> dict[str, Any]:
    values = list(record.values())
    return {role: values[at] for role, at in find_roles(list(record), columns).items()}
