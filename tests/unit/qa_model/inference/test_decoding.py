"""The span decoders."""

from itertools import combinations_with_replacement

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.inference.decoding import best_spans


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=12), st.integers(1, 15))
def test_the_joint_span_is_the_best_allowed_and_later_ones_do_not_overlap(logits, max_length):
    start, end = np.array(logits, float).T
    every_span = combinations_with_replacement(range(len(start)), 2)
    allowed = [(first, last) for first, last in every_span if last - first < max_length]

    spans = list(best_spans(start, end, "joint", max_length))
    assert spans[0].logit == max(start[first] + end[last] for first, last in allowed)
    covered_tokens = []
    for first, last, logit in spans:
        assert (first, last) in allowed
        assert logit == start[first] + end[last]
        covered_tokens.extend(range(first, last + 1))
    assert len(covered_tokens) == len(set(covered_tokens))


def test_consensus_prefers_the_span_that_the_likely_ones_agree_on():
    start, end = np.full((2, 20), -30.0)
    start[0] = end[0] = 0.1  # the likeliest span stands alone
    start[[15, 16]] = end[[17, 18]] = 0  # four others overlap
    joint = next(best_spans(start, end, "joint", max_length=5))
    consensus = next(best_spans(start, end, "consensus", max_length=5))
    assert (joint.first, joint.last) == (0, 0)
    assert (consensus.first, consensus.last) == (15, 18)


def test_each_decoder_when_the_best_end_comes_before_the_best_start():
    start = np.array([0.0, 1, 5])
    end = np.array([4.0, 0, 1])
    assert list(best_spans(start, end, "flip", max_length=9)) == [(0, 2, 9)]
    assert list(best_spans(start, end, "argmax", max_length=9)) == []
    assert list(best_spans(start, end, "joint", max_length=9)) == [(2, 2, 6), (0, 0, 4), (1, 1, 1)]
