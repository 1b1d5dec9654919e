"""What a run that is short of time does to save work: sampled backpropagation, and cropping."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Batch, Windows
from spanflow.qa_model.models import Transformer, sampled_backprop
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES, encoder_layers
from spanflow.qa_model.training.cropping import Cropper
from spanflow.qa_model.training.loss import span_loss
from spanflow.qa_model.training.schedule import Schedule
from tests.support.data import random_encoder, run_job, tiny_tokenizer

BATCH = Batch([np.arange(5, 9), np.arange(9, 11)], [np.arange(10, 27), np.arange(20, 32)], [0, 1])
FULL_STOP = 1012


@given(st.lists(st.floats(1e-6, 1e3), min_size=2, max_size=30), st.data())
def test_the_inclusion_probabilities_add_up_to_the_sample_size(norms, data):
    sample_size = data.draw(st.integers(1, len(norms)))
    probabilities = sampled_backprop.inclusion_probabilities(torch.tensor(norms, dtype=torch.float64), sample_size)
    assert probabilities.sum().item() == pytest.approx(sample_size)
    assert probabilities.min() > 0 and probabilities.max() <= 1


@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_the_sampled_gradient_is_unbiased_and_leaves_the_model_as_it_was(family):
    model = Transformer(*random_encoder(family, layers=3, spread=0.2))
    model.word_embeddings().requires_grad_(False)
    bottom, *top = encoder_layers(model.network)

    def gradient():
        model.zero_grad()
        span_loss(model(BATCH), torch.tensor([[1, 2], [4, 4]])).sum().backward()
        return torch.cat([parameter.grad.flatten() for parameter in torch.nn.ModuleList(top).parameters()])

    exact = gradient()
    with sampled_backprop.sampled_backprop(model.network):
        draws = torch.stack([gradient() for _ in range(50)])
        assert all(parameter.grad is None for parameter in bottom.parameters())
    error_of_one = (draws[0] - exact).norm()
    error_of_mean = (draws.mean(dim=0) - exact).norm()
    assert 0 < error_of_mean < error_of_one / 4
    assert gradient().equal(exact)
    assert all(parameter.grad is not None for parameter in bottom.parameters())


@pytest.fixture(scope="module")
def crop():
    """A cropper to which every token but the full stop is rare."""
    corpus = Ragged.of([[FULL_STOP] * 9999])
    none = np.zeros(0, int)
    return Cropper(Windows(corpus, corpus, none, none, none, none, 64), tiny_tokenizer())


@given(st.lists(st.sampled_from([FULL_STOP, 2001, 2002, 2003]), min_size=1, max_size=30), st.data())
def test_a_cropped_window_keeps_its_answer(crop, passage, data):
    first = data.draw(st.integers(1, len(passage)))
    last = data.draw(st.integers(first, len(passage)))
    batch = Batch([np.array([2001])] * 2, [np.array(passage)], [0, 0])
    cropped, labels = crop(batch, np.array([[first, last], [0, 0]]), np.arange(2))
    assert cropped.passages[0][labels[0, 0] - 1 : labels[0, 1]].tolist() == passage[first - 1 : last]
    assert labels[1].tolist() == [0, 0] and len(cropped.passages[1])


def test_the_distractor_is_the_sentence_with_the_rare_word_of_the_question(crop):
    passage = np.array([2001, FULL_STOP, 2002, FULL_STOP, 2003, FULL_STOP, 2004, FULL_STOP])
    cropped, labels = crop(Batch([np.array([2002])], [passage], [0]), np.array([[7, 7]]), np.arange(1))
    assert cropped.passages[0].tolist() == [2002, FULL_STOP, 2004, FULL_STOP] and labels.tolist() == [[3, 3]]


def test_a_model_learns_with_every_shortcut(tiny_job, tmp_path, monkeypatch):
    def time_for_14_of_1000_steps(schedule, step, steps_per_epoch, seconds):
        return step / 1000, step / 14

    monkeypatch.setattr(Schedule, "_fractions_used", time_for_14_of_1000_steps)
    run_job(tiny_job, tmp_path / "out")
    assert Reader.load(tmp_path / "out/bundle").answer("Which colour?", "ball dern blue fist.").answer == "blue"
