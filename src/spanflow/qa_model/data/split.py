"""Train, validation and test, by a frozen hash, so that nothing changes sides as the data grows."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from spanflow.qa_model.data.check import Checked
from spanflow.qa_model.data.fingerprints import stable_hash

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

SIDES = ("train", "validation", "test")


def _side(name: str, settings: IngestSettings) -> str:
    """The held-out sides grow from opposite ends, so resizing one never moves the other."""
    at = stable_hash(name)
    return "test" if at < settings.test else "validation" if at >= 1 - settings.validation else "train"


def sides(checked: Checked, normal: dict[str, str], settings: IngestSettings) -> dict[str, str]:
    """The side of each distinct passage, given its `normalised` text.

    A file is split by document if its documents reach all three sides, and by passage if not: an export that
    gives one title to everything would otherwise land on one side whole.
    """
    documents: dict[str, dict[str, str]] = defaultdict(dict)
    for file, document in dict.fromkeys((origin.file, origin.document) for origin in checked.origins):
        if document and settings.split_by != "passage":
            documents[file][document] = _side(document, settings)
    if settings.split_by == "auto":
        documents = {file: each for file, each in documents.items() if len(set(each.values())) == len(SIDES)}

    by_text: dict[str, str] = {}
    by_words: dict[float, str] = {}  # copies that differ only in case, spacing or punctuation follow the first
    for question, origin in zip(checked.kept.questions, checked.origins):
        if question.context not in by_text:
            normalised = normal[question.context]
            side = documents.get(origin.file, {}).get(origin.document or "") or _side(normalised, settings)
            by_text[question.context] = by_words.setdefault(stable_hash(normalised), side)
    return by_text
