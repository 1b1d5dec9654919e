"""Remembering which labels a model has learnt, so that a warm start does not train on all of them again.

A model that went on from the champion every week would otherwise see its oldest labels a hundred times in a year, and
learn their mistakes by heart. A label is known by a hash of its question, passage and answer, so one that has been
corrected counts as new. The hashes are of token ids, which a warm start shares with its parent.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from spanflow.qa_model.bundle import LABELS_FILE
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows

_HASH_BYTES = 8
_MIN_LABELS = 64  # a few steps on one or two labels alone would only damage the model


def label_hashes(windows: Windows, labels: Ints) -> np.ndarray:
    """Return the hash of each window's label. The windows of one question have the same."""
    questions, first_window, question_of = np.unique(windows.question, return_index=True, return_inverse=True)
    answers = np.zeros((len(questions), 2), np.int64)  # the first and last token in the passage, or 0 for no answer
    np.maximum.at(answers, question_of, np.where(labels > 0, labels + windows.offset[:, None], 0))

    @cache
    def passage_hash(passage: int) -> bytes:
        return _hash(windows.passages[passage].tobytes())

    hashes = [
        _hash(passage_hash(passage) + answer.tobytes() + windows.questions[question].tobytes())
        for question, passage, answer in zip(questions, windows.passage[first_window], answers)
    ]
    return np.frombuffer(b"".join(hashes), "<u8")[question_of]


def rows_to_train_on(hashes: np.ndarray, learnt: np.ndarray, old_for_each_new: float, seed: int) -> Ints:
    """Return the windows of the new labels, and those of a sample of the `learnt` ones, lest they be forgotten.

    If no label is new, the run can only be meant to go on training, and takes them all.
    """
    new = np.setdiff1d(hashes, learnt)
    if not len(new):
        return np.arange(len(hashes))
    rng = np.random.default_rng([seed, int(new[0])])  # other new labels bring another sample
    old = rng.permutation(np.intersect1d(hashes, learnt))
    replayed = old[: max(round(old_for_each_new * len(new)), _MIN_LABELS - len(new))]
    return np.flatnonzero(np.isin(hashes, np.concatenate([new, replayed])))


def load_learnt(bundle: Path | None) -> np.ndarray:
    """The hashes of the labels that the model has learnt. There are none if it is from elsewhere, or is too old."""
    if bundle is None or not (bundle / LABELS_FILE).is_file():
        return np.empty(0, np.uint64)
    return load_file(bundle / LABELS_FILE)["labels"]


def save_learnt(bundle: Path, hashes: np.ndarray) -> None:
    save_file({"labels": hashes}, bundle / LABELS_FILE)


def _hash(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_HASH_BYTES).digest()
