"""Recognising a passage again, or a near copy of it, without keeping its text.

A passage's fingerprints are a fixed sample of the hashes of its shingles, which are its runs of four words. Bundles
store fingerprints, and the split depends on `stable_hash`, so neither may ever change.
"""

import hashlib
import zlib
from collections.abc import Sequence

import numpy as np

from spanflow.qa_model.data.text import normalised

# A shingle's hash is the sum of its four words' hashes, each times one of these, modulo 2**64.
_SHINGLE_WEIGHTS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)
_SAMPLE_BELOW = np.uint64(2**61)  # keeps one hash in eight
_MIN_FINGERPRINTS = 8
_NEAR_COPY_SHARE = 0.6  # a passage is a near copy if this share of its fingerprints has been seen


def stable_hash(text: str) -> float:
    """Hash `text` to a number in [0, 1) that is the same on every machine and in every release."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48


def fingerprints(text: str) -> np.ndarray:
    """The passage's fingerprints, sorted."""
    return fingerprints_of(word_hashes(text, normalised(text)))


def word_hashes(text: str, normal: str) -> np.ndarray:
    """A hash of each word of `text`, whose normalised form is `normal`."""
    words = normal.encode().split(b" ") if normal else [text.encode()]  # a text with no words counts as one
    return np.fromiter(map(zlib.crc32, words), np.uint32, len(words))


def fingerprints_of(words: np.ndarray) -> np.ndarray:
    """The fingerprints of the passage that has these `word_hashes`, sorted."""
    shingle_hashes = _shingle_hashes(words)
    shingle_hashes.sort()
    count = max(_MIN_FINGERPRINTS, shingle_hashes.searchsorted(_SAMPLE_BELOW))
    return shingle_hashes[:count].copy()  # a view would keep all the hashes in memory


def fingerprints_in_order(words: np.ndarray) -> np.ndarray:
    """The fingerprints that any passage with these words is sure to have, in the order of the text."""
    shingle_hashes = _shingle_hashes(words)
    return shingle_hashes[shingle_hashes < _SAMPLE_BELOW]


def merge_fingerprints(passages: Sequence[np.ndarray]) -> np.ndarray:
    """The fingerprints of many passages as one sorted array, without repeats."""
    merged = np.sort(np.concatenate([np.empty(0, np.uint64), *passages]))
    is_new = np.ones(len(merged), bool)
    is_new[1:] = merged[1:] != merged[:-1]
    return merged[is_new]


def were_seen(passages: Sequence[np.ndarray], seen: np.ndarray) -> np.ndarray:
    """For each passage's fingerprints, whether it is a near copy of, or an excerpt from, those merged into `seen`."""
    return share_seen(passages, seen) >= _NEAR_COPY_SHARE


def overlapping(passages: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> np.ndarray:
    """For each passage, whether it is a near copy of `others`, is an excerpt from them, or contains one of them."""
    overlaps = were_seen(passages, merge_fingerprints(others))

    # To avoid comparing every pair, first find the others that the remaining passages contain between them. Then look
    # only at the passages that share a fingerprint with those.
    remaining = [passage for passage, found in zip(passages, overlaps) if not found]
    is_excerpt = were_seen(others, merge_fingerprints(remaining))
    excerpts = [other for other, found in zip(others, is_excerpt) if found]
    suspects = np.flatnonzero(share_seen(passages, merge_fingerprints(excerpts)))
    for row in suspects.tolist():
        overlaps[row] |= were_seen(excerpts, passages[row]).any()
    return overlaps


def share_seen(passages: Sequence[np.ndarray], seen: np.ndarray) -> np.ndarray:
    """For each passage, the share of its fingerprints that are in the sorted array `seen`."""
    if not len(seen) or not passages:
        return np.zeros(len(passages))
    queries = np.concatenate(passages)
    positions = seen.searchsorted(queries).clip(max=len(seen) - 1)
    is_seen = seen[positions] == queries
    counts = np.array([len(passage) for passage in passages])
    passage_starts = np.cumsum(counts) - counts
    return np.add.reduceat(is_seen, passage_starts) / counts


def _shingle_hashes(words: np.ndarray) -> np.ndarray:
    padded = np.zeros(max(len(words), len(_SHINGLE_WEIGHTS)), np.uint64)
    padded[: len(words)] = words
    return np.convolve(padded, _SHINGLE_WEIGHTS, mode="valid")
