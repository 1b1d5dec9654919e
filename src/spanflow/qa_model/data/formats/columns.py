"""Matching a file's column names to roles, such as question, context and answer.

Two equally good candidates for a role are an error, since a guess could be wrong.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

Columns = Mapping[Any, str]  # from a role to the user's own name for its column

REQUIRED_ROLES = ("question", "context")
# For each role, groups of usual names. A later group counts only if no column has a name from an earlier one.
USUAL_NAMES = {
    "question": [["question", "questions", "question_text"], ["query"]],
    "context": [
        ["context", "contexts", "context_text", "passage", "passage_text", "paragraph"],
        ["text", "content"],
        ["document"],
    ],
    "answer": [["answer", "answers", "answer_text", "answers.text"]],
    "start": [
        ["answer_start", "answers.answer_start", "answer_offset"],
        ["start", "start_char", "start_index", "offset"],
    ],
    "id": [["question_id", "qid"], ["id"]],
    "document": [["document_id", "doc_id"], ["title", "document_title"], ["document"]],
    "impossible": [["is_impossible", "impossible", "unanswerable", "is_unanswerable", "no_answer"]],
}


class ShapeError(ValueError):
    """The input is not a record or a table of questions at all."""


def find_roles(names: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each role among the column `names`. Raises ShapeError if one is missing or ambiguous."""
    missing = missing_roles(names, columns)
    if missing:
        shown = ", ".join(repr(name[:40]) for name in names[:12] if name) or "nothing"
        raise ShapeError(
            f"it has no {' or '.join(missing)} column among {shown} "
            f"(name yours with --set ingest.columns.{missing[0]}=NAME)"
        )
    positions = {}
    for role, matches in _candidates(tuple(names), tuple(columns.items())).items():
        if len(matches) > 1:
            advice = "rename one"
            if role != "impossible":  # the one role that has no setting
                advice += f", or choose with --set ingest.columns.{role}=NAME"
            ambiguous = " and ".join(repr(names[position]) for position in matches)
            raise ShapeError(f"{ambiguous} could each be the {role} column ({advice})")
        positions[role] = matches[0]
    return positions


def missing_roles(names: Sequence[str], columns: Columns) -> list[str]:
    """The required roles that none of the column `names` can fill."""
    candidates = _candidates(tuple(names), tuple(columns.items()))
    return [role for role in REQUIRED_ROLES if role not in candidates]


def by_role(record: Mapping[str, Any], columns: Columns) -> dict[str, Any]:
    """The record's values, keyed by role in place of column name."""
    return by_position(list(record), list(record.values()), find_roles(list(record), columns))


def by_position(names: Sequence[str], values: Sequence[Any], positions: Mapping[str, int]) -> dict[str, Any]:
    """The values by role, with the other columns under "extras"."""
    fields = {role: values[position] for role, position in positions.items() if position < len(values)}
    used = {position for role, position in positions.items() if role != "document"}
    extras = {name: value for position, (name, value) in enumerate(zip(names, values)) if name and position not in used}
    return fields | {"extras": extras}


def columns_of(settings: Any) -> Columns:
    """What the readers need of the ingest settings."""
    return dict(settings.columns)


def folded(name: str) -> str:
    """Only the letters and digits, in lower case, so that "Answer Text" matches "answer_text"."""
    return "".join(filter(str.isalnum, name.casefold()))


@lru_cache(maxsize=256)
def _candidates(names: tuple[str, ...], columns: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    """The positions of the best columns for each role that has any.

    The user's own names are matched first. The usual names are matched only against columns that have no role yet.
    """
    all_columns = dict(enumerate(names))
    candidates = {}
    for role, user_name in columns:
        exact_matches = [position for position, name in all_columns.items() if name == user_name]
        matches = exact_matches or _loose_matches([user_name], all_columns)
        if matches:
            candidates[role] = matches

    for role, groups in USUAL_NAMES.items():
        if role in candidates:
            continue
        taken = set().union(*candidates.values())
        free_columns = {position: name for position, name in all_columns.items() if position not in taken}
        for group in groups:
            matches = _loose_matches(group, free_columns)
            if matches:
                candidates[role] = matches
                break
    return candidates


def _loose_matches(wanted: Sequence[str], names: Mapping[int, str]) -> list[int]:
    """The positions of the `names` that equal a `wanted` name once both are folded."""
    keys = {folded(name) for name in wanted} - {""}
    return [position for position, name in names.items() if folded(name) in keys]
