"""Finding the passages that share text, such as neighbouring chunks of one document.

Passages are compared by all their runs of eight words. Two overlap if the end of one is the start of the other, or if
a fifth of the shorter one's runs are in the other. A run that many passages have is boilerplate, and does not count.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

_RUN_WORDS = 8
# A run's hash is built up from the hashes of its halves, by this many words and with this multiplier at each step.
_HASH_STEPS = ((1, 0x9E3779B97F4A7C15), (2, 0xC2B2AE3D27D4EB4F), (4, 0x165667B19E3779F9))
_MIN_SHARE = 0.2
_MAX_REPEATS = 10  # a run that occurs more often is boilerplate
# A chunk may start with a heading or a cut word, so the shared text need only come this close to the edges.
_MAX_HEADING_SHARE = 0.15
_MAX_HEADING_WORDS = 30
_PASSAGES_PER_BATCH = 1000  # bounds the memory
_TABLE_BITS = 24


def overlap_graph(passages: Sequence[np.ndarray]) -> dict[int, list[int]]:
    """For the index of each passage that overlaps others, their indexes. A passage is given by its `word_hashes`."""
    run_counts = np.array([len(words) - _RUN_WORDS + 1 for words in passages])
    hashes, passage, position = _repeated_runs(passages)

    # Equal hashes are next to each other, so every two occurrences of a run are fewer than _MAX_REPEATS apart.
    matches = [np.flatnonzero(hashes[:-gap] == hashes[gap:]) for gap in range(1, _MAX_REPEATS)]
    first = np.concatenate(matches)
    second = np.concatenate([rows + gap for gap, rows in enumerate(matches, start=1)])
    in_two_passages = passage[first] != passage[second]
    first = first[in_two_passages]
    second = second[in_two_passages]

    # If one passage runs on into the other, this many other runs lie between the start of one and the end of the other.
    to_end = run_counts[passage] - 1 - position
    extent = np.minimum(to_end[first] + position[second], to_end[second] + position[first])
    pairs, pair_of_match, shared = np.unique(
        passage[first] * len(passages) + passage[second], return_inverse=True, return_counts=True
    )
    least_extent = np.full(len(pairs), np.inf)
    np.minimum.at(least_extent, pair_of_match, extent.astype(float))

    one, other = np.divmod(pairs, max(len(passages), 1))
    shorter = np.minimum(run_counts[one], run_counts[other])
    heading = np.minimum(_MAX_HEADING_SHARE * shorter, _MAX_HEADING_WORDS)
    overlaps = (shared >= _MIN_SHARE * shorter) | (least_extent <= shared + heading)

    graph = defaultdict(list)
    for index, other_index in zip(one[overlaps].tolist(), other[overlaps].tolist()):
        graph[index].append(other_index)
        graph[other_index].append(index)
    return dict(graph)


def _repeated_runs(passages: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hash, passage and position of the runs that occur again, boilerplate aside. They are sorted by hash."""
    every_hash = np.empty(sum(map(len, passages)), np.uint64)
    count = 0
    for hashes, _, _ in _runs(passages):
        every_hash[count : count + len(hashes)] = hashes
        count += len(hashes)
    every_hash = every_hash[:count]
    every_hash.sort()

    # A table by the top bits of the hash picks out the repeated runs, with a few others, much faster than a search.
    shift = np.uint64(64 - _TABLE_BITS)
    may_repeat = np.zeros(2**_TABLE_BITS, bool)
    may_repeat[every_hash[1:][every_hash[1:] == every_hash[:-1]] >> shift] = True
    found = [(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64))]
    for hashes, passage, position in _runs(passages):
        picked = np.flatnonzero(may_repeat[hashes >> shift])
        found.append((hashes[picked], passage[picked], position[picked]))
    hashes, passage, position = map(np.concatenate, zip(*found))

    order = np.argsort(hashes, kind="stable")
    _, repeats = np.unique(hashes, return_counts=True)
    rows = order[np.repeat((repeats > 1) & (repeats <= _MAX_REPEATS), repeats)]
    return hashes[rows], passage[rows], position[rows]


def _runs(passages: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The hash, passage and position of every run, a batch of passages at a time."""
    for start in range(0, len(passages), _PASSAGES_PER_BATCH):
        batch = passages[start : start + _PASSAGES_PER_BATCH]
        hashes = np.concatenate(batch).astype(np.uint64)
        for words, multiplier in _HASH_STEPS:
            hashes = hashes[:-words] * np.uint64(multiplier) + hashes[words:]

        lengths = np.array([len(words) for words in batch])
        counts = np.maximum(lengths - _RUN_WORDS + 1, 0)
        passage = np.repeat(np.arange(start, start + len(batch)), counts)
        position = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        first_word = np.repeat(np.cumsum(lengths) - lengths, counts) + position
        yield hashes[first_word], passage, position
