"""Passages in the form in which they are split: hashed once, with their copies counted as one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spanflow.qa_model.data.fingerprints import fingerprints_of, stable_hash, word_hashes
from spanflow.qa_model.data.text import normalised


class HashedPassage(NamedTuple):
    """A passage, or any copy of it that differs only in case, spacing or punctuation."""

    key: float  # the `stable_hash` of its normalised text
    words: np.ndarray  # its `word_hashes`
    fingerprints: np.ndarray


def hash_passages(texts: Iterable[str]) -> tuple[list[HashedPassage], dict[str, int]]:
    """The different passages in order of first appearance, and for each text the index of its passage."""
    passages: list[HashedPassage] = []
    index_of_key: dict[float, int] = {}
    index_of_text = {}
    for text in texts:
        normal = normalised(text)
        key = stable_hash(normal)
        if key not in index_of_key:
            index_of_key[key] = len(passages)
            words = word_hashes(text, normal)
            passages.append(HashedPassage(key, words, fingerprints_of(words)))
        index_of_text[text] = index_of_key[key]
    return passages, index_of_text
