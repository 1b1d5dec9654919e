"""Cutting passages into windows, and grouping windows into batches."""

from itertools import chain, pairwise

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows, sliding_windows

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
def test_batches_hold_each_window_once(layout, lengths, batch_tokens, training):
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
    if training:
        assume(len(windows))
        batches = windows.training_batches(layout, batch_tokens, np.random.default_rng(0))
        assert sum(len(set(question[rows])) for rows in batches) == len(set(question))  # no question is divided
        largest_unit = np.bincount(question, weights=windows.tokens()).max()
    else:
        batches = windows.inference_batches(layout, batch_tokens)
        largest_unit = 102  # one window and its question
    assert sorted(chain.from_iterable(batches)) == list(range(len(windows)))
    for rows in batches:
        batch = windows.batch(rows)
        assert windows.tokens()[rows].sum() < batch_tokens + largest_unit
        assert [batch.passages[passage][0] for passage in batch.passage_of] == offset[rows].tolist()


def test_a_shared_batch_holds_a_passage_once_for_all_its_questions():
    windows = Windows(  # 50 passages, each with four questions of 1 + 9 tokens
        questions=Ragged.of([[1]] * 200),
        passages=Ragged.of([[2] * 9] * 50),
        question=np.arange(200),
        passage=np.tile(np.arange(50), 4),
        offset=np.zeros(200, int),
        length=np.full(200, 9),
        question_tokens=64,
    )
    batches = windows.training_batches("shared", batch_tokens=400, rng=np.random.default_rng(0))
    assert [len(windows.batch(rows).passages) for rows in batches] == [10] * 5


@given(st.lists(st.integers(1, 40), min_size=1, max_size=50), st.integers(1, 100), st.integers(1, 3))
def test_full_batches_keep_questions_whole_and_are_as_full_as_the_limit_allows(lengths, limit, windows_per_question):
    lengths = np.array(lengths)
    question = np.arange(len(lengths)) // windows_per_question
    windows = Windows(Ragged.of([]), Ragged.of([]), question, question, question * 0, lengths, 64)
    batches = windows.full_batches(lengths, limit, np.random.default_rng(0))

    assert sorted(chain.from_iterable(batches)) == list(range(len(lengths)))
    assert sum(len(set(question[batch])) for batch in batches) == len(set(question))
    assert all(lengths[batch].sum() <= limit or len(set(question[batch])) == 1 for batch in batches)
    for batch, following in pairwise(batches[:-1]):  # the last two are evened out
        assert lengths[batch].sum() + lengths[question == question[following[0]]].sum() > limit
