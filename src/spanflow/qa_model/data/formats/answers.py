"""Parsing a question's answers. Each is a text, a pair of offsets or both, or else says that there is no answer."""

import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.data.formats.columns import Conventions, candidates
from spanflow.qa_model.data.formats.markers import (
    APPENDED_MARKERS,
    CLEAR_KEYS,
    USUAL_KEYS,
    marker_key,
    without_appended_marker,
)
from spanflow.qa_model.data.formats.rows import NO_ANSWER, Annotation, Label
from spanflow.qa_model.data.formats.values import (
    ShownNumber,
    as_list,
    parse_collection,
    parse_flag,
    parse_offset,
    parse_text,
)
from spanflow.qa_model.data.text import find_whole_words, is_whole_words, is_word_edge

_LINE_END = r"(?:\r\n|[\r\n])"
_NOT_GIVEN = "NOT_GIVEN"  # the `answer_category` by which Haystack's annotation tool says that there is no answer


class Answer(NamedTuple):
    """An answer as the file writes it. Any part can be missing, or of any type."""

    text: Any = None
    start: Any = None
    end: Any = None
    tags: tuple[str, ...] = ()
    category: Any = None


def listed_annotations(
    given: Answer, context: str, conventions: Conventions, is_answerable: bool
) -> tuple[Annotation, ...]:
    """The annotations in a row's answer columns, each of which may hold one value or a list.

    An empty list says that there is no answer, unless the row also says that it `is_answerable`. A blank says nothing.
    """
    answers, is_list = _unpack(given, context, conventions)
    labels = []
    no_answer_votes = 0
    problem = None
    for answer in answers:
        try:
            label = parse_label(answer, context, conventions)
        except ValueError as error:
            problem = error
            continue
        if label is None:
            no_answer_votes += 1
        elif label.text:
            labels.append(label)

    annotations = [Annotation(tuple(labels), len(labels))] if labels else []
    if no_answer_votes:
        annotations.append(Annotation((), no_answer_votes))
    if annotations:
        return tuple(annotations)
    if problem:
        raise problem
    return (NO_ANSWER,) if is_list and not is_answerable else ()


def exact_labels(answers: Any, context: str) -> tuple[Label, ...]:
    """The labels in a list like SQuAD's, if each is at its offset, and else none. Most are, and this is much faster."""
    labels = []
    for answer in answers if type(answers) is list else ():
        if type(answer) is not dict or len(answer) != 2:
            return ()
        text, start = answer.get("text"), answer.get("answer_start")
        if type(text) is not str or type(start) is not int or not 0 < start < len(context):
            return ()
        if not context.startswith(text, start) or not 0 < len(text.strip()) <= limits.ANSWER_CHARACTERS:
            return ()
        labels.append(Label(text, start))
    return tuple(labels)


def parse_label(answer: Answer, context: str, conventions: Conventions) -> Label | None:
    """The answer as a Label, whose text is empty if the answer is blank. None if it says that there is no answer."""
    text = limits.require_length(parse_text(answer.text, "answer"), "answer", limits.ANSWER_CHARACTERS)
    start = parse_offset(answer.start)
    is_nowhere = start is not None and start < 0
    if answer.category == _NOT_GIVEN:
        return None
    if is_nowhere:
        start = None

    if not text or text.isspace():
        if is_nowhere:
            return None
        return _label_from_offsets(start, parse_offset(answer.end), answer.tags, context)
    if _says_no_answer(text, start, is_nowhere, context, conventions):
        return None
    return Label(_as_in_passage(text, context), start, answer.tags)


def is_ground_truth(record: Mapping[str, Any]) -> bool:
    """Whether its `ground_truth` is a flag that is set. Some files keep an answer's text under that name."""
    try:
        return bool(parse_flag(record.get("ground_truth"), "ground truth"))
    except ValueError:
        return False


def _answer_in(item: Mapping[Any, Any], conventions: Conventions) -> Answer:
    """The answer that an object such as {"text": ..., "answer_start": ...} holds. Its keys are named as columns are."""
    found = candidates(tuple(map(str, item)), conventions, has_passage=True)
    if "answer" not in found and "start" not in found:
        raise ValueError("the answer has no 'text' and no offsets")
    text, start, end = (item.get(found[role][0]) if role in found else None for role in ("answer", "start", "end"))
    return Answer(text, start, end, category=item.get("answer_category"))


def _unpack(given: Answer, context: str, conventions: Conventions) -> tuple[list[Answer], bool]:
    """The single answers in the answer columns, and whether they were written as a list."""
    parsed = parse_collection(given.text)
    if isinstance(parsed, dict | list) and parsed is not given.text and given.text not in context:
        given = given._replace(text=parsed)
    if isinstance(given.text, dict):
        given = _answer_in(given.text, conventions)
    is_list = isinstance(given.text, list)

    texts = as_list(given.text)
    starts = as_list(parse_collection(given.start))
    ends = as_list(parse_collection(given.end))
    if not is_list and len(starts) == 2 and not ends:  # a pair, such as "(72, 76)"
        starts, ends = starts[:1], starts[1:]
    answers = []
    for text, start, end in zip_longest(texts, starts, ends):
        if isinstance(text, dict):
            answers.append(_answer_in(text, conventions))
        elif isinstance(text, list | tuple) and len(text) == 2:
            answers.append(Answer(None, *text))
        else:
            answers.append(Answer(text, start, end, category=given.category))
    if not answers and given.category == _NOT_GIVEN:
        answers.append(given)
    return answers, is_list


def _says_no_answer(text: str, start: int | None, is_nowhere: bool, context: str, conventions: Conventions) -> bool:
    """Whether the text is a marker for no answer, and not words of the passage. Raises ValueError if that is unclear.

    `is_nowhere` is for an answer whose offset is negative.
    """
    key = marker_key(text)
    is_own_marker = key in conventions.marker_keys
    if not is_own_marker and key not in USUAL_KEYS:
        return False
    if start is not None and context.startswith(text, start):
        is_placeholder_offset = start == 0 and not is_word_edge(context, len(text))
        if not is_placeholder_offset:
            return False
    if is_own_marker:
        return True
    if key.strip("-–—?") and find_whole_words(text.strip(), context) is not None:
        return False
    if key in CLEAR_KEYS or is_nowhere:
        return True
    word = text.strip()
    raise ValueError(
        f"the answer {word!r} is not in the passage (if it means that there is none, --set ingest.no_answer={word!r})"
    )


def _as_in_passage(text: str, context: str) -> str:
    """Undo what a tool did to the text, if the passage has it only the other way."""
    if isinstance(text, ShownNumber):
        return text.plain if text not in context and text.plain in context else str(text)
    if text.endswith(APPENDED_MARKERS):  # the selection ran on into the marker at the passage's end
        return without_appended_marker(text, frozenset())
    if "\\n" in text and text not in context:  # Label Studio spells each line end as a backslash and an n
        match = re.search(_LINE_END.join(map(re.escape, text.split("\\n"))), context)
        return match[0] if match else text
    return text


def _label_from_offsets(start: int | None, end: int | None, tags: tuple[str, ...], context: str) -> Label:
    """The characters `start:end` of the passage, or a blank label if there are none.

    Offsets that would cut a word are read in another way if that gives whole words. Browsers count an emoji as two
    characters, and in a table `end` may be the last character and not the one after it.
    """
    if start is None or end is None or start == end:
        return Label("")
    if end < start:
        raise ValueError("the answer ends before it starts")
    limits.require_length(context[start:end], "answer", limits.ANSWER_CHARACTERS)
    if not _is_whole_words(context, start, end):
        readings = [(_from_utf16(context, start), _from_utf16(context, end))]
        if not tags:
            readings.append((start, end + 1))
        start, end = next((span for span in readings if _is_whole_words(context, *span)), (start, end))
    if end > len(context) or context[start:end].isspace():
        raise ValueError("the answer's offsets point at no text in the passage")
    return Label(context[start:end], start, tags)


def _is_whole_words(context: str, start: int, end: int) -> bool:
    text = context[start:end]
    is_trimmed = start < end <= len(context) and text == text.strip()
    return is_trimmed and is_whole_words(context, start, end)


def _from_utf16(context: str, units: int) -> int:
    """The number of characters in the passage's first `units` UTF-16 code units."""
    before = context[:units].encode("utf-16-le", "replace")
    if len(before) < 2 * units:
        return units  # past the end
    return len(before[: 2 * units].decode("utf-16-le", "ignore"))
