from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows, fill_batches, sliding_windows

lengths = st.lists(st.integers(0, 900), min_size=1, max_size=8).map(np.array)


@given(lengths, st.integers(1, 400), st.floats(0, 0.99))
def test_every_token_lies_in_a_window_and_no_window_is_spare(lengths, size, share):
    owner, offset, length = sliding_windows(lengths, size, int(share * size))
    for row, total in enumerate(lengths):
        spans = [range(a, a + n) for a, n in zip(offset[owner == row], length[owner == row])]
        assert {at for span in spans for at in span} == set(range(total))
        assert all(len(span) == size and span.stop < total for span in spans[:-1])


@pytest.mark.parametrize("layout", ["packed", "padded", "shared"])
@given(lengths, st.integers(1, 3000), st.booleans())
def test_a_plan_holds_each_window_once(layout, lengths, tokens, shuffle):
    passage_of = np.repeat(np.arange(len(lengths)), 3)
    owner, offset, length = sliding_windows(lengths[passage_of], 100, 30)
    texts = Ragged.of([[1, 2]] * len(passage_of)), Ragged.of([range(n) for n in lengths])
    windows = Windows(*texts, owner, passage_of[owner], offset, length, 64)
    plan = windows.make_batches(layout, tokens, np.random.default_rng(0) if shuffle else None)
    assert sorted(row for rows in plan for row in rows) == list(range(len(windows)))
    for rows in plan:
        batch = windows.batch(rows)
        assert windows.tokens()[rows].sum() < tokens + 102
        assert [batch.passages[at][0] for at in batch.passage_of] == offset[rows].tolist()


def test_a_shared_batch_encodes_a_passage_once_for_all_its_questions():
    passage, zeros = np.tile(np.arange(50), 4), np.zeros(200, int)
    windows = Windows(Ragged.of([[1]]), Ragged.of([[2] * 9] * 50), zeros, passage, zeros, zeros + 9, 64)
    assert [
        len(windows.batch(rows).passages) for rows in windows.make_batches("shared", 400, np.random.default_rng(0))
    ] == [10] * 5


@given(st.lists(st.integers(1, 40), max_size=50), st.integers(1, 100))
def test_filled_batches_keep_the_order_and_are_as_full_as_the_limit_allows(lengths, limit):
    lengths, order = np.array(lengths, int), np.arange(len(lengths))[::-1]
    batches = fill_batches(order, lengths, limit)
    assert [row for batch in batches for row in batch] == order.tolist()
    assert all(lengths[batch].sum() <= limit or len(batch) == 1 for batch in batches)
    assert all(lengths[batch].sum() + lengths[following[0]] > limit for batch, following in pairwise(batches))
