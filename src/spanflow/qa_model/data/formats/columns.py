"""Matching a file's column names to roles, such as question, context and answer.

Two equally good candidates for a role are an error, since a guess could be wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from spanflow.qa_model.data.formats.markers import marker_key
from spanflow.qa_model.data.formats.rows import ShapeError

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

# How a team writes its labels, in a form that can be sent as JSON: its own name for each role's column, and the
# LABEL_SETTINGS. Any of them may be left out. `passage_optional` is set for questions that are asked of documents.
Columns = Mapping[Any, Any]
LABEL_SETTINGS = ("no_answer", "answer_labels", "several_spans")

REQUIRED_ROLES = ("question", "context")
# For each role, groups of usual names. A later group counts only if no column has a name from an earlier one.
USUAL_NAMES = {
    "question": [["question", "questions", "question_text"], ["query"], ["query_text"]],
    "context": [
        ["context", "contexts", "context_text", "passage", "passage_text", "paragraph"],
        ["text", "content"],
        ["document"],
    ],
    "answer": [["answer", "answers", "answer_text", "answers.text"], ["text"]],
    "start": [
        ["answer_start", "answers.answer_start", "answer_offset"],
        ["start", "start_char", "start_index", "offset"],
        ["start_offset"],
    ],
    "end": [["answer_end", "answers.answer_end"], ["end"], ["end_char"], ["end_index"], ["end_offset"]],
    "id": [["question_id", "qid"], ["id"], ["query_id"]],
    "document": [["document_id", "doc_id"], ["title", "document_title"], ["document"]],
    "impossible": [["is_impossible", "impossible", "unanswerable", "is_unanswerable", "no_answer"]],
}
_ROLES_AT_ANY_DEPTH = ("question", "context", "answer")  # "meta.question" is the question; "meta.id" is not its id
_SQUAD_NAMES = {"question": "question", "context": "context", "answer": "answers"}


@dataclass(frozen=True, eq=False)  # hashed by identity, which makes it a fast key for the caches below
class Conventions:
    """`Columns`, in the form that the readers use."""

    names: tuple[tuple[str, str], ...] = ()  # (role, the user's name for its column)
    markers: frozenset[str] = frozenset()  # the user's markers for no answer, as written
    marker_keys: frozenset[str] = frozenset()
    required_roles: tuple[str, ...] = REQUIRED_ROLES

    @classmethod
    def of(cls, columns: Columns | None) -> Conventions:
        columns = columns or {}
        names = tuple((role, name) for role, name in columns.items() if role in USUAL_NAMES)
        markers = frozenset(filter(None, map(str.strip, columns.get("no_answer", ()))))
        required_roles = ("question",) if columns.get("passage_optional") else REQUIRED_ROLES
        return cls(names, markers, frozenset(map(marker_key, markers)), required_roles)

    @cached_property
    def nested(self) -> Conventions:
        """The conventions of a file that nests its questions, where SQuAD's own names settle any tie."""
        names = tuple((_SQUAD_NAMES | dict(self.names)).items())
        return self if names == self.names else replace(self, names=names)


def columns_of(settings: IngestSettings) -> Columns:
    """What the readers need of the ingest settings."""
    return settings.columns | settings.model_dump(include=set(LABEL_SETTINGS), exclude_defaults=True)


@lru_cache(maxsize=256)
def find_roles(names: tuple[str, ...], conventions: Conventions, has_passage: bool = False) -> dict[str, str]:
    """The name of the column for each role that has one. Raises ShapeError if a role is missing or ambiguous.

    With `has_passage`, the record lies inside one that gives the passage.
    """
    matches_by_role = candidates(names, conventions, has_passage)
    required = ("question",) if has_passage else conventions.required_roles
    missing = [role for role in required if role not in matches_by_role]
    if missing:
        raise missing_roles_error(missing, names)
    for role, matches in matches_by_role.items():
        if len(matches) > 1:
            raise ShapeError(
                f"{' and '.join(map(repr, matches))} could each be the {role} column "
                f"(rename one, or choose with --set ingest.columns.{role}=NAME)"
            )
    return {role: matches[0] for role, matches in matches_by_role.items()}


def missing_roles_error(roles: Sequence[str], names: Iterable[str]) -> ShapeError:
    shown = ", ".join([repr(name[:40]) for name in names if name][:12])
    if not shown:
        return ShapeError("it is not an object with a question and a context")
    return ShapeError(
        f"it has no {' or '.join(roles)} column among {shown} (name yours with --set ingest.columns.{roles[0]}=NAME)"
    )


def folded(name: str) -> str:
    """Only the letters and digits, in lower case, so that "Answer Text" matches "answer_text"."""
    return "".join(filter(str.isalnum, name.casefold()))


@lru_cache(maxsize=256)
def candidates(names: tuple[str, ...], conventions: Conventions, has_passage: bool = False) -> dict[str, list[str]]:
    """The best columns for each role that has any.

    The user's own names are matched first. The usual names are matched only against columns that have no role yet.
    """
    found = {}
    for role, own_name in conventions.names:
        groups = [[own_name]]
        if role == "question":  # "meta.ask" must also find the object that holds "ask"
            groups.append([own_name.rpartition(".")[2]])
        matches = [name for name in names if name == own_name] or _best_matches(groups, names, at_any_depth=True)
        if matches:
            found[role] = matches

    for role, groups in USUAL_NAMES.items():
        if role in found:
            continue
        if role == "context" and has_passage:
            groups = groups[:1]  # so a "text" is the answer
        taken = set().union(*found.values())
        free_names = [name for name in names if name not in taken]
        matches = _best_matches(groups, free_names, at_any_depth=role in _ROLES_AT_ANY_DEPTH)
        if matches:
            found[role] = matches
    return found


def _best_matches(groups: Sequence[Sequence[str]], names: Sequence[str], at_any_depth: bool) -> list[str]:
    """The `names` that are in the first group to have any, once folded. Whole names come before the ends of paths."""
    spellings = [[folded(name) for name in names]]
    if at_any_depth:
        spellings.append([folded(name.rpartition(".")[2]) for name in names])
    for keys in spellings:
        for group in groups:
            wanted = {folded(name) for name in group} - {""}
            matches = [name for name, key in zip(names, keys) if key in wanted]
            if matches:
                return matches
    return []
