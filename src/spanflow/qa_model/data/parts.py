"""Joining the spans of one answer, such as "rye" and "barley", into an answer in several parts."""

from collections.abc import Sequence

from spanflow.qa_model.data.formats import Label
from spanflow.qa_model.data.locate import locate

_MAX_VERSIONS = 10  # of an answer in several parts, so that the time stays linear


def as_parts(labels: Sequence[Label], context: str) -> tuple[Label, ...]:
    """The accepted answers that these spans make together. There is one, unless a part has several versions.

    Each is its first part in the passage, which holds the others.
    """
    parts = separate_parts(labels, context)
    if len(parts) < 2:
        return tuple(labels)
    answers = []
    for version in range(min(max(map(len, parts)), _MAX_VERSIONS)):
        first, *later = (versions[min(version, len(versions) - 1)] for versions in parts)
        answers.append(first._replace(later_parts=tuple(later)))
    return tuple(answers)


def separate_parts(labels: Sequence[Label], context: str) -> list[list[Label]]:
    """Group the spans, in the passage's order. Those that overlap, or have the same text, are versions of one part."""
    span_of: dict[str, tuple[int, int]] = {}
    for index, label in enumerate(labels):
        text = label.text.strip()
        if text not in span_of:
            span = locate(label.text, label.start, context)
            past_the_end = len(context) + index
            span_of[text] = (span.start, span.end) if span else (past_the_end, past_the_end + 1)

    parts: list[list[Label]] = []
    part_of = {}
    reach = 0
    for text, (start, end) in sorted(span_of.items(), key=lambda item: item[1]):
        if start >= reach:
            parts.append([])
        reach = max(reach, end)
        part_of[text] = parts[-1]
    for label in labels:
        part_of[label.text.strip()].append(label)
    return parts
