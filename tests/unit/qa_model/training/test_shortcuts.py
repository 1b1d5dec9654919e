import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Batch, Windows
from spanflow.qa_model.models import Transformer, sampled_backprop
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES, layers_of
from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training.cropping import Cropper
from spanflow.qa_model.training.loss import span_loss
from spanflow.qa_model.training.schedule import Schedule
from tests.support.data import article, random_encoder, run_job

BATCH = Batch([np.arange(5, 9), np.arange(9, 11)], [np.arange(10, 27), np.arange(20, 32)], [0, 1])
FULL_STOP = 1012


def test_only_a_run_that_is_short_of_time_hurries():
    def pace(steps, seconds, parameters=1, **changes):
        settings = TrainSettings(**{"max_steps": 1000, "max_minutes": 1, "decay": "none"} | changes)
        return tuple(Schedule(settings, 10**6, parameters).pace(steps, 100, seconds))

    assert pace(500, 29) == pace(500, 9999, max_minutes=None) == (1e-4, False, False)
    assert pace(50, 24) == (pytest.approx(2e-4), True, True)
    assert pace(250, 24)[1:] == (True, False)  # two epochs have been cropped
    assert pace(1, 31) == (3e-4, True, False)
    assert pace(1, 30, shortcuts=False, learning_rate=1e-5) == (1e-5, False, False)
    assert pace(1, 30, parameters=10**8)[0] == 1e-4


@pytest.mark.parametrize(
    ("minutes", "tokens", "spared"), [(10, 100_000, True), (10, 2_000_000, False), (None, 2e6, True)]
)
def test_a_budget_in_minutes_is_not_spent_on_validating_long_documents(minutes, tokens, spared):
    budget = Schedule(TrainSettings(max_minutes=minutes), 10**7, 10**7)
    assert budget.can_spare(tokens, steps=300, seconds=100) == spared


@given(st.lists(st.floats(1e-6, 1e3), min_size=2, max_size=30), st.data())
def test_the_chances_add_up_to_the_quota(sizes, data):
    quota = data.draw(st.integers(1, len(sizes)))
    chances = sampled_backprop.inclusion_probabilities(torch.tensor(sizes, dtype=torch.float64), quota)
    assert chances.sum().item() == pytest.approx(quota) and chances.min() > 0 and chances.max() <= 1


@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_the_thinned_gradient_is_right_on_average_and_leaves_the_model_as_it_was(family):
    model = Transformer(*random_encoder(family, layers=3, spread=0.2))
    model.word_embeddings().requires_grad_(False)
    bottom, *top = (list(layer.parameters()) for layer in layers_of(model.network))

    def gradient():
        model.zero_grad()
        span_loss(model(BATCH), torch.tensor([[1, 2], [4, 4]]), None).sum().backward()
        return torch.cat([each.grad.flatten() for layer in top for each in layer])

    exact = gradient()
    with sampled_backprop.sampled_backprop(model.network):
        draws = torch.stack([gradient() for _ in range(100)])
        assert all(each.grad is None for each in bottom)
    one, mean = ((each - exact).norm() for each in (draws[0], draws.mean(dim=0)))
    assert 0 < mean < one / 4
    assert gradient().equal(exact) and all(each.grad is not None for each in bottom)


@pytest.fixture(scope="module")
def crop():
    corpus, none = Ragged.of([[FULL_STOP] * 9999]), np.zeros(0, int)
    return Cropper(Windows(corpus, corpus, none, none, none, none, 64), random_encoder("bert")[1])


@given(st.lists(st.sampled_from([FULL_STOP, 2001, 2002, 2003]), min_size=1, max_size=30), st.data())
def test_a_cropped_window_keeps_its_answer(crop, passage, data):
    first = data.draw(st.integers(1, len(passage)))
    last = data.draw(st.integers(first, len(passage)))
    batch = Batch([np.array([2001])] * 2, [np.array(passage)], [0, 0])
    cropped, labels = crop(batch, np.array([[first, last], [0, 0]]), np.arange(2))
    assert cropped.passages[0][labels[0, 0] - 1 : labels[0, 1]].tolist() == passage[first - 1 : last]
    assert labels[1].tolist() == [0, 0] and len(cropped.passages[1])


def test_the_rival_is_the_sentence_with_the_rare_word_of_the_question(crop):
    passage = np.array([2001, FULL_STOP, 2002, FULL_STOP, 2003, FULL_STOP, 2004, FULL_STOP])
    cropped, labels = crop(Batch([np.array([2002])], [passage], [0]), np.array([[7, 7]]), np.arange(1))
    assert cropped.passages[0].tolist() == [2002, FULL_STOP, 2004, FULL_STOP] and labels.tolist() == [[3, 3]]


def test_a_model_learns_with_every_shortcut(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(Schedule, "_shares", lambda _, steps, *__: (steps / 1000, steps / 40))  # a clock of 40 steps
    run_job(prepared("tiny", map(article, range(200))), tmp_path / "out")
    assert Reader.load(tmp_path / "out/bundle").answer("Which colour?", "ball dern blue fist.").answer == "blue"
