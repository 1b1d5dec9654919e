"""Choosing each passage's split: the one that it had before, or that of a passage it overlaps, or else by a hash."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from spanflow.qa_model.data.check import CheckResult
from spanflow.qa_model.data.fingerprints import stable_hash
from spanflow.qa_model.data.formats.review import RANDOM, UNSURE, chosen_as
from spanflow.qa_model.data.passages import HashedPassage
from spanflow.qa_model.data.split_record import SPLITS, Past

if TYPE_CHECKING:
    from spanflow.qa_model.settings import IngestSettings

Graph = Mapping[int, Sequence[int]]  # from `overlap_graph`

MIN_PASSAGES = 10  # from this many on, no split is left empty by the luck of the hash
_MIN_GROUPS = 20  # overlapping passages are grouped only so far that there are about this many groups


def hashed_splits(
    checked: CheckResult,
    passages: Sequence[HashedPassage],
    index_of: Mapping[str, int],
    pasts: Sequence[Past],
    settings: IngestSettings,
) -> list[str]:
    """The split that the hash gives each passage: its document's if the file is split by document, and else its own.

    With `split_by="auto"`, those are the files whose documents reach all three splits. Otherwise an export that gives
    one title to everything would land whole in one split.
    """
    by_document: dict[tuple[str, str | None], str] = {}
    splits_reached = defaultdict(set)
    for file, document in {(origin.file, origin.document) for origin in checked.origins}:
        if document and settings.split_by != "passage":
            by_document[file, document] = _hash_to_split(stable_hash(document), settings)
            splits_reached[file].add(by_document[file, document])

    origins = {}
    for question, origin in zip(reversed(checked.kept.questions), reversed(checked.origins)):
        origins[index_of[question.context]] = origin
    files = [origins[index].file for index in range(len(passages))]
    own_splits = _own_splits(checked, passages, index_of, settings)
    document_splits = [
        by_document.get((file, origins[index].document), own_splits[index]) for index, file in enumerate(files)
    ]

    # A model with no record shows only what it has learnt. The method that explains that best is the one it had.
    votes_for_documents: Counter[str] = Counter()
    for file, past, own, of_document in zip(files, pasts, own_splits, document_splits):
        if past.learnt or past.split:
            was_test = past.split == "test"
            votes_for_documents[file] += ((of_document == "test") == was_test) - ((own == "test") == was_test)

    splits = []
    for file, past, own, of_document in zip(files, pasts, own_splits, document_splits):
        use_document = settings.split_by == "document" or len(splits_reached[file]) == len(SPLITS)
        if past.learnt and votes_for_documents[file]:
            use_document = votes_for_documents[file] > 0
        splits.append(of_document if use_document else own)
    return splits


def _own_splits(
    checked: CheckResult, passages: Sequence[HashedPassage], index_of: Mapping[str, int], settings: IngestSettings
) -> list[str]:
    """The split of each passage by its own hash, or the side of the test set that `suggest` put it on.

    That was a split like this one, made with no regard to any score, but among neighbours that may not be here.
    """
    splits = [_hash_to_split(passage.key, settings) for passage in passages]
    chosen = {(chosen_as(each.extras), index_of[each.context]) for each in checked.kept.questions if each.extras}
    for how, index in chosen:
        if how == RANDOM:
            splits[index] = "test"
        elif how == UNSURE and (RANDOM, index) not in chosen:
            splits[index] = not_test(splits[index])
    return splits


def assign_splits(
    passages: Sequence[HashedPassage],
    hashed: Sequence[str],
    pasts: Sequence[Past],
    graph: Graph,
    required: Sequence[str],
) -> list[str]:
    """The split of each passage. If the hash leaves one of the `required` splits empty, it is given a few passages."""
    splits = _earlier_splits(hashed, pasts, graph)
    groups = _groups([index for index in range(len(passages)) if index not in splits], graph, len(passages))
    for group in groups:
        splits.update(dict.fromkeys(group, hashed[group[0]]))

    for split in required:
        if split in splits.values() or len(passages) < MIN_PASSAGES:
            continue
        spare = [group for group in groups if splits[group[0]] == "train"]
        if split == "validation" and not spare:  # unlike the test split, it can do with a learnt passage
            spare = [[index] for index in splits if splits[index] == "train"]
        if spare:
            nearest = min if split == "test" else max
            splits.update(dict.fromkeys(nearest(spare, key=lambda group: passages[group[0]].key), split))
    return [splits[index] for index in range(len(passages))]


def _earlier_splits(hashed: Sequence[str], pasts: Sequence[Past], graph: Graph) -> dict[int, str]:
    """The splits that the past decides: of the passages that earlier versions had, and of those that overlap them."""
    splits = {}
    for index, past in enumerate(pasts):
        if past.learnt:
            splits[index] = past.split or not_test(hashed[index])
    learnt = dict(splits)

    for index, past in enumerate(pasts):
        if index in learnt:
            continue
        neighbours = graph.get(index, ())
        learnt_splits = {learnt[other] for other in neighbours if other in learnt}
        if learnt_splits:
            splits[index] = "validation" if learnt_splits == {"validation"} else "train"
        elif past.near_learnt:
            splits[index] = not_test(hashed[index])
        elif past.split or past.near_tested:
            splits[index] = "test"

    tested = [index for index, past in enumerate(pasts) if past.split == splits.get(index) == "test"]
    for index in tested:
        for other in graph.get(index, ()):
            splits.setdefault(other, "test")
    return splits


def _groups(indexes: Sequence[int], graph: Graph, passage_count: int) -> list[list[int]]:
    """Group the passages that overlap, directly or through others. One long chain is cut into several groups."""
    largest = max(passage_count // _MIN_GROUPS, 2)
    free = set(indexes)
    groups = []
    for first in indexes:
        if first not in free:
            continue
        free.remove(first)
        group = [first]
        for member in group:  # which grows on the way
            if len(group) >= largest:
                break
            joining = [other for other in graph.get(member, ()) if other in free]
            free.difference_update(joining)
            group += joining
        groups.append(group)
    return groups


def not_test(split: str) -> str:
    return "train" if split == "test" else split


def _hash_to_split(position: float, settings: IngestSettings) -> str:
    """The split for a `stable_hash`. Test and validation take opposite ends, so resizing one never moves the other."""
    if position < settings.test:
        return "test"
    if position >= 1 - settings.validation:
        return "validation"
    return "train"
