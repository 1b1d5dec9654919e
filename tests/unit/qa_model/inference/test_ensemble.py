"""Joining the logits of models that have different tokenizers."""

import numpy as np
import pytest

from spanflow import Reader
from spanflow.qa_model.inference.postprocess import WindowLogits, align_logits, merge_windows
from spanflow.qa_model.inference.reader import Ensemble
from tests.support.data import BUNDLES


def window(spans, logits, null_logit=0):
    return WindowLogits(*np.array(spans).T, np.array([(null_logit, null_logit), *logits], np.float32))


def test_pieces_of_a_word_and_overlapping_windows_give_their_best_logit():
    first = window([(0, 2), (2, 4), (4, 9)], [(1, 2), (3, 1), (5, 6)], null_logit=7)  # 4:9 takes in a space
    second = window([(4, 9), (9, 10)], [(4, 8), (0, 0)], null_logit=-1)
    assert merge_windows([second, first]).logits.tolist() == [[-1, -1], [1, 2], [3, 1], [5, 8], [0, 0]]
    assert align_logits([first, second], np.array([0, 5, 9]), np.array([4, 9, 10])).logits[1:].tolist() == [
        [3, 2],
        [5, 8],
        [0, 0],
    ]


def test_an_ensemble_of_one_model_twice_is_that_model():
    reader = Reader.load(BUNDLES / "transformer")
    passages = ["ball dern.", "", "ball dern blue fist gomp."]
    twice = Ensemble([reader, reader], reader.config).top("Which colour?", passages)
    assert list(map(vars, twice)) == [
        pytest.approx(vars(answer), abs=1e-5) for answer in reader.top("Which colour?", passages)
    ]
