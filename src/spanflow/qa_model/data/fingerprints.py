"""Recognising a passage again, or a near copy of it, without keeping its text.

A passage's fingerprints are a fixed sample of the hashes of its runs of four words. Bundles store them and splits
depend on `stable_hash`, so neither may ever change.
"""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from spanflow.qa_model.data.text import normalised

_RUN = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)
_AT_LEAST = 8
_ONE_IN_EIGHT = np.uint64(2**61)
_NEAR_COPY = 0.6  # the share of a passage's fingerprints that must have been seen


def stable_hash(text: str) -> float:
    """A number in [0, 1)."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48


def fingerprints(text: str, normal: str | None = None) -> np.ndarray:
    """`normal` is the `normalised` text, for a caller that has it already."""
    normal = normal or normalised(text)
    hashes = list(map(zlib.crc32, normal.encode().split(b" ") if normal else [text.encode()]))
    runs = np.convolve(np.array(hashes + [0] * (len(_RUN) - len(hashes)), np.uint64), _RUN, "valid")
    runs.sort()
    return runs[: max(_AT_LEAST, runs.searchsorted(_ONE_IN_EIGHT))].copy()


def merge_fingerprints(passages: Sequence[np.ndarray]) -> np.ndarray:
    """The fingerprints of many passages as one sorted array."""
    everything = np.sort(np.concatenate([np.empty(0, np.uint64), *passages]))
    return everything[np.diff(everything, prepend=~everything[:1]) != 0]


def _shares(passages: Sequence[np.ndarray], seen: np.ndarray) -> np.ndarray:
    if not len(seen) or not passages:
        return np.zeros(len(passages))
    counts, asked = np.array([len(each) for each in passages]), np.concatenate(passages)
    known = seen[seen.searchsorted(asked).clip(max=len(seen) - 1)] == asked
    return np.add.reduceat(known, np.cumsum(counts) - counts) / counts


def were_seen(passages: Sequence[np.ndarray], seen: np.ndarray) -> np.ndarray:
    """For each passage's fingerprints, whether it is a near copy of, or an excerpt from, what `seen` pools."""
    return _shares(passages, seen) >= _NEAR_COPY


def overlapping(passages: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> np.ndarray:
    """For each passage, whether it is a near copy of `others`, an excerpt from them, or holds one of them."""
    found = were_seen(passages, merge_fingerprints(others))
    left = [each for each, copied in zip(passages, found) if not copied]
    excerpts = [each for each, held in zip(others, were_seen(others, merge_fingerprints(left))) if held]
    for row in np.flatnonzero(_shares(passages, merge_fingerprints(excerpts))).tolist():
        found[row] |= (_shares(excerpts, passages[row]) >= _NEAR_COPY).any()
    return found
