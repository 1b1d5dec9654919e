"""Long passages: ranking their windows, reading the best, and training so that windows compare."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.ranking import best_windows, window_ranks
from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows, sliding_windows
from spanflow.qa_model.training.loss import Loss, Targets
from tests.support.data import BUNDLES

FILLER = "ball dern fist gomp kund last. "


def windows_on(passages, questions):
    """Windows of ten tokens, with each question asked of the passage at its own index."""
    passages = Ragged.of(passages)
    question, offset, length = sliding_windows(passages.lengths, size=10, overlap=0)
    return Windows(Ragged.of(questions), passages, question, question, offset, length, question_tokens=64)


def test_a_rare_word_outranks_many_of_a_word_that_is_everywhere():
    common, rare = 1, 2
    passage = [common] * 10 + [common, *[0] * 9] + [rare, *[0] * 9] + [common, *[0] * 9]
    assert window_ranks(windows_on([passage], [[common, rare]])).tolist() == [1, 2, 0, 3]


@given(st.lists(st.lists(st.integers(0, 9), max_size=90), min_size=1, max_size=5), st.integers(1, 6))
def test_each_question_keeps_the_windows_that_it_would_keep_alone(passages, count):
    kept = best_windows(windows_on(passages, [[1, 2]] * len(passages)), count)
    for question, passage in enumerate(passages):
        all_alone = windows_on([passage], [[1, 2]])
        alone = best_windows(all_alone, count)
        assert len(alone) == min(count, len(all_alone))
        assert kept.offset[kept.question == question].tolist() == alone.offset.tolist()


def test_a_reader_reads_the_windows_that_match_unless_it_is_told_to_read_everything():
    stored = Reader.load(BUNDLES / "int8")
    reader = Reader(stored.model, replace(stored.config, read_tokens=2 * stored.config.window))
    text = FILLER * 300 + "Which colour? " + FILLER * 100

    def read(reader):
        return [text[w.starts[0] : w.ends[-1]] for _, w in reader.window_logits(["Which colour?"], [text])]

    assert len(read(reader)) == 2
    assert any("colour" in window for window in read(reader))
    assert len(read(stored)) > 10  # an earlier bundle
    assert read(reader.reading_everything()) == read(stored)


@pytest.mark.parametrize("answerable", [True, False])
def test_the_windows_of_a_question_share_one_softmax(answerable):
    logits = torch.randn(4, 6, 2, generator=torch.Generator().manual_seed(0))
    logits[1, 4:] = -torch.inf  # a shorter window
    logits.requires_grad_()
    labels = torch.tensor([[0, 0], [2, 3] if answerable else [0, 0], [0, 0], [1, 5]])
    targets = Targets(labels[:, None], torch.zeros(4, 0, 2), torch.tensor([7, 7, 7, 8]), torch.tensor(1.0))
    found = Loss()(logits, targets)

    lowest_no_answer = min(logits[:3, :1], key=torch.sum)
    as_one_window = torch.cat([lowest_no_answer, *logits[:3, 1:]])
    label = torch.tensor([7, 8] if answerable else [0, 0])
    expected = torch.nn.functional.cross_entropy(as_one_window.T, label, reduction="none")
    expected = expected + torch.nn.functional.cross_entropy(logits[3].T, labels[3], reduction="none")
    torch.testing.assert_close(found, expected)
    np.testing.assert_allclose(*(torch.autograd.grad(loss.sum(), logits)[0] for loss in (found, expected)), atol=1e-6)
