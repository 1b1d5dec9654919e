"""The step that a CUDA graph captures, as far as a CPU can test it. `test_cuda.py` has the rest."""

import signal
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.data.tokenization.subword import PairTemplate
from spanflow.qa_model.data.windows import Batch
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.models.bert_family import PACKED_FAMILIES
from spanflow.qa_model.models.packing import PackedSequences, Shape, pack
from spanflow.qa_model.models.transformer import packed_logits
from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training import cuda_graph
from spanflow.qa_model.training.fixed_step import FixedStep
from spanflow.qa_model.training.loss import Loss, Targets
from spanflow.qa_model.training.optimizer import Optimizer
from spanflow.qa_model.training.schedule import StepConfig
from tests.support.cuda import BATCHES, Recording, recorded_graph, train_step_for, without_dropout
from tests.support.data import random_encoder, run_job
from tests.support.runs import ctrl_c_at_step_7, on_sigint, same_weights, trained

SHAPE = Shape(tokens=128, sequences=9, longest=32)
BATCH = Batch([np.arange(5, 9), np.arange(9, 11), np.arange(3, 9)], [np.arange(10, 17), np.arange(20, 42)], [0, 1, 0])
LABELS = np.array([[2, 4], [20, 22], [0, 0]])
TARGETS = Targets(LABELS[:, None], np.zeros((3, 0, 2), np.float32), np.array([1, 2, 3]), np.array(1 / 3, np.float32))
SMALL = (
    Batch([np.arange(5, 6)], [np.arange(10, 13)], [0]),
    Targets(np.array([[[1, 1]]]), TARGETS.teacher_logits[:1], TARGETS.questions[:1], np.ones((), np.float32)),
)
PLAIN = Loss()


def fixed_step(model, loss=PLAIN):
    optimizer = Optimizer(model, TrainSettings(clip=None))
    return FixedStep(model, shape=SHAPE, loss=loss, optimizer=optimizer, compiled=False)


def flattened(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def plain_loss(network):
    """transformers' own forward pass, on each sequence alone."""
    total = 0
    for question, index, label in zip(BATCH.questions, BATCH.passage_of, LABELS):
        passage = BATCH.passages[index]
        inputs = {"input_ids": torch.tensor([[101, *question, 102, *passage, 102]])}
        if getattr(network.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = torch.tensor([[0] * (len(question) + 2) + [1] * (len(passage) + 1)])
        logits = torch.cat(network(**inputs).to_tuple())
        allowed = torch.cat([logits[:, :1], logits[:, len(question) + 2 : -1]], dim=1)
        total += F.cross_entropy(allowed, torch.tensor(label), reduction="none") / 3
    return total


@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
@pytest.mark.parametrize("attention", ["looped", "flash"])
def test_it_gives_the_loss_and_the_gradients_of_the_plain_model(family, attention, request):
    network, tokenizer = without_dropout(family)
    expected = plain_loss(network)
    gradients = flattened(torch.autograd.grad(expected.sum(), network.parameters()))
    tolerance = 1e-4
    if attention == "flash":
        request.getfixturevalue("flash_attention")
        tolerance = 1e-2  # it works in bf16
    step = fixed_step(Transformer(network, tokenizer))
    torch.testing.assert_close(step.step(BATCH, TARGETS)[:2], expected, atol=0, rtol=tolerance)
    found = flattened(step.gradients)
    assert (found - gradients).norm() < tolerance * gradients.norm()


def test_filler_adds_nothing_to_any_kind_of_loss():
    model = Transformer(*without_dropout("bert"))
    loss = Loss(padded_to=40, distance_weight=0.5, teacher_weight=0.3)
    teachers = np.array([[[1, 2], [3, -np.inf]]] * 3, np.float32)
    slots = np.concatenate([LABELS[:, None], [[[1, 2], [0, 0]]] * 3], axis=1)
    targets = TARGETS._replace(slots=slots, teacher_logits=teachers, questions=np.array([1, 2, 2]))
    expected = loss(model(BATCH), Targets(*map(torch.from_numpy, targets)))
    norm = torch.nn.utils.get_total_norm(torch.autograd.grad(expected.sum(), model.parameters()))
    torch.testing.assert_close(fixed_step(model, loss).step(BATCH, targets), torch.cat([expected, norm[None]]))


@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_it_runs_the_same_operations_on_any_batch_and_reads_nothing_on_the_host(family, graphs):
    step = fixed_step(Transformer(*random_encoder(family)))
    traces = []
    step.step(BATCH, TARGETS)
    for example in ((BATCH, TARGETS), SMALL):
        step.load(*example)
        with Recording() as recording:  # which refuses a read
            step.run()
        traces.append([(operation, getattr(result, "shape", None)) for operation, _, _, result in recording.operations])
    assert traces[0] == traces[1]
    assert not [operation for operation, _ in traces[0] if "index_put" in str(operation)]  # slow where indices repeat


@pytest.mark.parametrize("family", sorted(PACKED_FAMILIES))
def test_torchs_own_flash_operator_takes_it_on_a_device_that_holds_no_values(family, monkeypatch):
    monkeypatch.setattr("spanflow.qa_model.devices.has_flash_attention", lambda _: True)
    model = Transformer(*random_encoder(family)).to("meta")
    packed = PackedSequences(*(torch.from_numpy(array).to("meta") for array in pack(model.template.join(BATCH), SHAPE)))
    logits = packed_logits(model.network.train(), packed, SHAPE)
    logits.sum().backward()
    assert logits.shape == (9, 32, 2) and all(parameter.grad is not None for parameter in model.parameters())


SEQUENCE_SIZES = st.tuples(st.integers(0, 9), st.integers(1, 30))  # of a question and of its passage
BATCH_SIZES = st.lists(SEQUENCE_SIZES, min_size=1, max_size=9)


def joined_batch(sizes):
    """Sequences that start with token 1, and whose passages count up from token 4."""
    questions = [np.full(length, 3) for length, _ in sizes]
    passages = [4 + np.arange(length) for _, length in sizes]
    template = PairTemplate([1], [2], [2], [0, 0, 0, 1, 1])
    return template.join(Batch(questions, passages, list(range(len(sizes)))))


@given(st.lists(BATCH_SIZES, min_size=1, max_size=4))
def test_every_token_is_in_a_sequence_and_has_a_slot_of_its_own(epoch):
    batches = [joined_batch(sizes) for sizes in epoch]
    longest = max(joined.lengths.max() for joined in batches)
    shape = Shape.fitting([joined.lengths for joined in batches], longest=longest, multiple=16)
    for joined, sizes in zip(batches, epoch):
        assert shape.holds(joined.lengths)
        packed = pack(joined, shape)
        assert len(packed.ids) == len(packed.types) == len(packed.positions) == len(packed.slots) == shape.tokens
        lengths = np.diff(packed.boundaries)
        assert len(lengths) == shape.sequences
        assert lengths.sum() == shape.tokens and 0 <= lengths.min() <= lengths.max() <= shape.longest
        assert len(set(packed.slots)) == shape.tokens
        token_in = dict(zip(packed.slots, packed.ids))
        for row, (_, passage_length) in enumerate(sizes):
            slots = row * shape.longest + np.arange(shape.longest)
            assert [token_in[slot] for slot in slots if slot in token_in] == [1, *range(4, 4 + passage_length)]


def test_replays_and_a_batch_too_large_for_the_graph_train_as_the_plain_step_does(flash_attention, monkeypatch):
    monkeypatch.setattr(cuda_graph, "record_graph", recorded_graph)
    model = Transformer(*without_dropout("bert"))
    plain, captured = train_step_for(deepcopy(model)), train_step_for(model)
    captured.capture(BATCHES, compiled=False)
    assert captured.kind == "captured" and same_weights(model.state_dict(), plain.model.state_dict())
    too_large = np.arange(40)
    assert not captured.captured.shape.holds(captured.lengths[too_large])
    for number, rows in enumerate([BATCHES[3], BATCHES[9][:1], too_large, BATCHES[0], BATCHES[5]], start=1):
        config = StepConfig(number * 1e-3)
        torch.testing.assert_close(captured.step(rows, config), plain.step(rows, config), atol=0, rtol=0.01)


def failing(run):
    run()
    raise RuntimeError("operation not permitted when stream is capturing")


def ignoring_its_inputs(run):
    result = run()
    return lambda: result


def test_a_graph_that_loses_the_update_is_noticed(graphs, monkeypatch):
    step = fixed_step(Transformer(*random_encoder("bert")))

    def with_the_rate_frozen(run):
        def replay():
            step.optimizer.set_learning_rate(0.0)
            return run()

        return replay

    monkeypatch.setattr(cuda_graph, "record_graph", with_the_rate_frozen)
    with pytest.raises(RuntimeError, match="its update differs"):
        cuda_graph.capture(step, SMALL, (BATCH, TARGETS))


def test_a_graph_whose_gradients_point_elsewhere_is_noticed(graphs, monkeypatch):
    step = fixed_step(Transformer(*random_encoder("bert")))

    def reversed_gradients(run):
        def replay():
            result = run()
            torch._foreach_neg_(step.gradients)
            return result

        return replay

    monkeypatch.setattr(cuda_graph, "record_graph", reversed_gradients)
    with pytest.raises(RuntimeError, match="its gradient differs"):
        cuda_graph.capture(step, SMALL, (BATCH, TARGETS))


@pytest.mark.parametrize(("graph", "cause"), [(failing, "not permitted"), (ignoring_its_inputs, "its loss differs")])
def test_a_failed_capture_is_logged_and_leaves_no_trace(graphs, monkeypatch, caplog, graph, cause):
    monkeypatch.setattr(cuda_graph, "record_graph", graph)
    model = Transformer(*without_dropout("bert"))
    plain, tried = train_step_for(deepcopy(model)), train_step_for(model)
    for train_step in (plain, tried):
        train_step.step(BATCHES[1], StepConfig(1e-3))
    tried.capture(BATCHES, compiled=False)
    assert tried.kind == "uncaptured" and "the step cannot be captured" in caplog.text and cause in caplog.text
    for train_step in (plain, tried):
        train_step.step(BATCHES[2], StepConfig(1e-3))
    assert same_weights(model.state_dict(), plain.model.state_dict())


def test_with_no_compiler_the_step_is_captured_all_the_same(graphs, monkeypatch, caplog):
    def no_compiler(*_, **__):
        raise OSError("no C compiler")

    monkeypatch.setattr(torch, "compile", no_compiler)
    train_step = train_step_for(Transformer(*random_encoder("bert")))
    train_step.capture(BATCHES, compiled=True)
    assert train_step.kind == "captured" and "no C compiler" in caplog.text


def test_a_captured_run_learns_keeps_fp32_weights_and_resumes_to_the_same_ones(graphs, tiny_job, tmp_path):
    train = partial(run_job, tiny_job, max_steps=12)
    assert train(tmp_path / "whole").step_kind == "captured"
    assert {weight.dtype for weight in trained(tmp_path / "whole").values()} == {torch.float32}
    reader = Reader.load(tmp_path / "whole/bundle")
    assert reader.answer("Which colour?", "ball dern blue fist.").answer == "blue"
    with pytest.raises(KeyboardInterrupt), on_sigint(signal.default_int_handler):
        train(tmp_path / "broken", ctrl_c_at_step_7)
    assert train(tmp_path / "broken").step_kind == "captured"
    assert same_weights(trained(tmp_path / "whole"), trained(tmp_path / "broken"))


def test_a_gpu_without_bf16_scales_its_loss_and_learns(tiny_job, tmp_path, monkeypatch):
    monkeypatch.setattr(Transformer, "precision", torch.float16)
    monkeypatch.setattr("spanflow.qa_model.models.transformer.packed_attention_for", lambda *_: None)
    result = run_job(tiny_job, tmp_path / "out", max_steps=12)
    assert (result.step_kind, result.best_validation_f1) == ("uncaptured", 100)
    assert torch.load(tmp_path / "out/checkpoint.pt")["optimizer"]["scaler"]["scale"] > 1
