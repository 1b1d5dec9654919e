"""Cutting passages into windows, and grouping windows into batches."""

from itertools import chain, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows, fill_batches, sliding_windows

PASSAGE_LENGTHS = st.lists(st.integers(0, 900), min_size=1, max_size=8).map(np.array)


@given(PASSAGE_LENGTHS, st.integers(1, 400), st.floats(0, 0.99))
def test_windows_cover_every_token_and_none_is_redundant(lengths, size, overlap_share):
    sequence, offset, length = sliding_windows(lengths, size, overlap=int(overlap_share * size))
    for row, total in enumerate(lengths):
        in_row = sequence == row
        spans = [range(start, start + count) for start, count in zip(offset[in_row], length[in_row])]
        assert set().union(*spans) == set(range(total))
        assert all(len(span) == size and span.stop < total for span in spans[:-1])


@pytest.mark.parametrize("layout", ["packed", "padded", "shared"])
@given(PASSAGE_LENGTHS, st.integers(1, 3000), st.booleans())
def test_batches_hold_each_window_once(layout, lengths, batch_tokens, shuffle):
    passage_of = np.repeat(np.arange(len(lengths)), 3)  # three questions on each passage
    question, offset, length = sliding_windows(lengths[passage_of], size=100, overlap=30)
    windows = Windows(
        questions=Ragged.of([[1, 2]] * len(passage_of)),
        passages=Ragged.of([range(count) for count in lengths]),  # each token's id is its position
        question=question,
        passage=passage_of[question],
        offset=offset,
        length=length,
        question_tokens=64,
    )
    batches = windows.make_batches(layout, batch_tokens, rng=np.random.default_rng(0) if shuffle else None)
    assert sorted(chain.from_iterable(batches)) == list(range(len(windows)))
    for rows in batches:
        batch = windows.batch(rows)
        assert windows.tokens()[rows].sum() < batch_tokens + 102  # over by less than one window and its question
        assert [batch.passages[passage][0] for passage in batch.passage_of] == offset[rows].tolist()


def test_a_shared_batch_holds_a_passage_once_for_all_its_questions():
    windows = Windows(  # 50 passages, each with four windows of 1 + 9 tokens
        questions=Ragged.of([[1]]),
        passages=Ragged.of([[2] * 9] * 50),
        question=np.zeros(200, int),
        passage=np.tile(np.arange(50), 4),
        offset=np.zeros(200, int),
        length=np.full(200, 9),
        question_tokens=64,
    )
    batches = windows.make_batches("shared", batch_tokens=400, rng=np.random.default_rng(0))
    assert [len(windows.batch(rows).passages) for rows in batches] == [10] * 5


@given(st.lists(st.integers(1, 40), max_size=50), st.integers(1, 100))
def test_filled_batches_keep_the_order_and_are_as_full_as_the_limit_allows(lengths, limit):
    lengths = np.array(lengths, int)
    order = np.arange(len(lengths))[::-1]
    batches = fill_batches(order, lengths, limit)
    assert list(chain.from_iterable(batches)) == order.tolist()
    assert all(lengths[batch].sum() <= limit or len(batch) == 1 for batch in batches)
    assert all(lengths[batch].sum() + lengths[following[0]] > limit for batch, following in pairwise(batches))
