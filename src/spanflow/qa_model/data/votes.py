"""Settling each question's answers, by one rule for all its rows and annotations.

Rows are the same question if they have the same text, passage and id. Ground truth overrules other annotations. Of
those that count, most must say that there is no answer for the question to be unanswerable: a tie goes to the answer.
Every answer given is accepted, and the one given most often comes first, which is the one that training prefers.

The spans that one annotator marked in a tool are the parts of one answer. Those in a list or in several rows could be
parts or alternatives, so the setting `several_spans` decides.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from spanflow.qa_model.data.formats import Annotation, Columns, Files, Label, Row, read_rows
from spanflow.qa_model.data.formats.columns import folded
from spanflow.qa_model.data.formats.markers import CLEAR_KEYS, marker_key
from spanflow.qa_model.data.parts import as_parts, separate_parts
from spanflow.qa_model.errors import SpanflowError

UNLABELLED_REQUEST = "it is a served request that nobody has labelled"
_ANSWER_TAGS = {"answer", "answers", "ans", "answerspan", "answertext", "correctanswer"}
_UNLABELLED = (
    "it is not labelled: it has no answer, and is not marked as having none "
    "(if the answers are in a column of another name, --set ingest.columns.answer=NAME)"
)


class Vote(NamedTuple):
    """An annotation, and the row that it is in."""

    file: str
    row: Row
    annotation: Annotation


class Settled(NamedTuple):
    """A question with its accepted answers, or with the reason that it has none to go by."""

    file: str
    row: Row  # the first of its rows that has an annotation, if any has
    labels: Sequence[Label] = ()  # empty if it is unanswerable
    problem: str | None = None
    is_skipped: bool = False  # by every annotator, so leaving it out is what they meant
    votes: Sequence[Vote] = ()  # those that counted, if it has several
    other_rows: Sequence[Row] = ()
    could_be_parts: bool = False  # it has separate spans that were taken as alternatives, though its file does not say


def settle(files: Files, columns: Columns | None = None) -> Iterator[Settled]:
    """Read the files, and yield each question once, in the order of their first rows."""
    columns = columns or {}
    rows = _read_all(files, columns)
    tags = {tag for _, row in rows for each in row.annotations for label in each.labels for tag in label.tags}
    answer_tags = _answer_tags(tags, columns)
    for group in _grouped(rows):
        yield _settle_question(group, answer_tags, columns)


def _read_all(files: Files, columns: Columns) -> list[tuple[str, Row]]:
    rows = []
    passages: dict[str, str] = {}
    for name, path in files:
        for row in read_rows(path, name, columns):
            passage = passages.setdefault(row.context, row.context)  # a table repeats it, and one copy is enough
            rows.append((name, row if passage is row.context else row._replace(context=passage)))
    return rows


def _grouped(rows: list[tuple[str, Row]], join_without_id: bool = True) -> Iterable[list[tuple[str, Row]]]:
    """The rows of each question.

    Without ids, only a difference between rows shows that the data has a row for each annotator. If there is none
    anywhere, repeated rows are mere copies, and each is left as a question of its own.
    """
    groups: dict[object, list[tuple[str, Row]]] = {}
    for entry in rows:
        row = entry[1]
        is_alone = row.problem or not (row.id or join_without_id)
        groups.setdefault(len(groups) if is_alone else (row.id, row.question.strip(), row.context), []).append(entry)
    repeats = [(group[0][1], row) for group in groups.values() if len(group) > 1 for _, row in group[1:] if not row.id]
    if repeats and all(row._replace(place=first.place) == first for first, row in repeats):
        return _grouped(rows, join_without_id=False)
    return groups.values()


def _settle_question(group: list[tuple[str, Row]], answer_tags: Collection[str] | None, columns: Columns) -> Settled:
    if len(group) > 1:  # a reviewed row says how its question was chosen, and the logged request does not
        group = sorted(group, key=lambda entry: not entry[1].annotations)
    file, first_row = group[0]
    if len(group) == 1 and len(first_row.annotations) == 1 and answer_tags is None:  # by far the commonest case
        only = first_row.annotations[0]
        if len(only.labels) == 1:
            return Settled(file, first_row, only.labels)

    other_rows = [row for _, row in group[1:]]
    given = [Vote(name, row, annotation) for name, row in group for annotation in row.annotations]
    if not given and "served_by" in first_row.extras:
        return Settled(file, first_row, problem=UNLABELLED_REQUEST, is_skipped=True, other_rows=other_rows)
    if not given:
        return Settled(file, first_row, problem=first_row.problem or _UNLABELLED, other_rows=other_rows)
    votes = [vote for vote in given if vote.annotation.votes]
    if not votes:
        return Settled(
            file, first_row, problem="its annotators skipped or rejected it", is_skipped=True, other_rows=other_rows
        )
    if answer_tags is not None:
        votes = list(_with_answers_only(votes, answer_tags, columns))
    if not votes:
        return Settled(file, first_row, problem="none of its spans is labelled as an answer", other_rows=other_rows)

    votes = [vote for vote in votes if vote.annotation.ground_truth] or votes
    labels, could_be_parts = _accepted_labels([vote.annotation for vote in votes], first_row.context, columns)
    return Settled(file, first_row, labels, votes=votes, other_rows=other_rows, could_be_parts=could_be_parts)


def _accepted_labels(annotations: Sequence[Annotation], context: str, columns: Columns) -> tuple[Sequence[Label], bool]:
    """The accepted answers, and `Settled.could_be_parts`."""
    lead = sum(each.votes if each.labels else -each.votes for each in annotations)  # of an answer over none
    if lead < 0:
        return (), False
    marked = [label for each in annotations if each.is_one_answer for label in as_parts(each.labels, context)]
    listed = [label for each in annotations if not each.is_one_answer for label in each.labels]
    if columns.get("several_spans") == "parts":
        return _commonest_first([*marked, *as_parts(listed, context)]), False
    return _commonest_first([*marked, *listed]), len(separate_parts(listed, context)) > 1


def _commonest_first(labels: Sequence[Label]) -> Sequence[Label]:
    if len(labels) < 3:
        return labels
    wording = {label: tuple(map(str.strip, label.texts)) for label in labels}
    counts = Counter(wording[label] for label in labels)
    return sorted(labels, key=lambda label: -counts[wording[label]])


def _answer_tags(tags: set[str], columns: Columns) -> set[str] | None:
    """Which of the spans' tags mark answers, or None if all spans are answers. Raises if their names do not tell."""
    named = {marker_key(name) for name in columns.get("answer_labels", ())}
    others = {tag for tag in tags if not _means_no_answer(tag, columns)}
    if named:
        chosen = {tag for tag in tags if marker_key(tag) in named}
        is_clear = bool(chosen or not others)
    elif len(set(map(marker_key, others))) > 1:
        chosen = {tag for tag in others if folded(marker_key(tag)) in _ANSWER_TAGS}
        is_clear = bool(chosen) and not any("answer" in folded(tag) for tag in others - chosen)
    else:
        chosen = others
        is_clear = True
    if not is_clear:
        shown = ", ".join(repr(tag[:40]) for tag in sorted(tags)[:20])
        raise SpanflowError(
            f"The spans are labelled {shown}. Say which of these mark answers, "
            "with --set ingest.answer_labels=NAME (or NAME,NAME)."
        )
    return None if chosen == tags else chosen


def _with_answers_only(votes: Sequence[Vote], answer_tags: Collection[str], columns: Columns) -> Iterator[Vote]:
    """The votes without their other spans. One that is left with none counts only if a tag says "No answer"."""
    for vote in votes:
        spans = vote.annotation.labels
        answers = tuple(span for span in spans if not span.tags or any(tag in answer_tags for tag in span.tags))
        if answers or not spans or any(_means_no_answer(tag, columns) for span in spans for tag in span.tags):
            yield vote._replace(annotation=vote.annotation._replace(labels=answers))


def _means_no_answer(tag: str, columns: Columns) -> bool:
    key = marker_key(tag)
    return key in CLEAR_KEYS or key in map(marker_key, columns.get("no_answer", ()))
