"""Small training steps, and stand-ins for flash attention and CUDA graphs, so that the GPU path runs on a CPU."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.settings import TrainSettings
from spanflow.qa_model.training.schedule import StepConfig
from spanflow.qa_model.training.step import TrainStep
from tests.support.data import random_encoder, run_job

BATCHES = np.split(np.arange(40), 10)  # of the windows of `train_step_for`
_READ_ON_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}


def masked_attention(query, key, value, boundaries, _key_boundaries, _longest, _longest_key, *, scale, window_size):
    """A stand-in for `varlen_attn`, which computes its documented result with one dense mask."""
    token = torch.arange(len(query))
    sequence = torch.searchsorted(boundaries, token, right=True)
    visible = sequence[:, None] == sequence
    if window_size != (-1, -1):
        ahead = token - token[:, None]
        visible &= (ahead >= -window_size[0]) & (ahead <= window_size[1])
    scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * scale
    weights = scores.masked_fill(~visible, -torch.inf).softmax(dim=-1)
    return torch.einsum("hqk,khd->qhd", weights, value.float()).to(query.dtype)


class Recording(TorchDispatchMode):
    """Records each operation with the very tensors and constants that it was given, as a CUDA graph does."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__ in _READ_ON_THE_HOST:
            raise RuntimeError(f"{operation} reads a value on the host")
        result = operation(*arguments, **(options or {}))
        self.operations.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, recorded in self.operations:
            if operation.is_view or torch.Tag.inplace_view in operation.tags or operation.namespace != "aten":
                continue
            for output, value in zip(tree_leaves(recorded), tree_leaves(operation(*arguments, **options))):
                if isinstance(output, torch.Tensor) and output is not value:
                    output.copy_(value)


def recorded_graph(run):
    """A stand-in for `record_graph`."""
    with Recording() as recording:
        result = run()

    def replay():
        recording.replay()
        return result.clone()

    return replay


@pytest.fixture
def flash_attention(monkeypatch):
    stand_in_for_flash(monkeypatch)


def stand_in_for_flash(monkeypatch):
    monkeypatch.setattr("spanflow.qa_model.devices.has_flash_attention", lambda _: True)
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", masked_attention)


@pytest.fixture
def graphs(flash_attention, monkeypatch):
    """A run on the CPU then takes the path of a run on an H100, in bf16."""
    monkeypatch.setattr("spanflow.qa_model.devices.has_bf16", lambda _: True)
    monkeypatch.setattr("spanflow.qa_model.training.cuda_graph.record_graph", recorded_graph)


def without_dropout(family):
    network, tokenizer = random_encoder(family, spread=0.2)
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return network, tokenizer


def windows_of(lengths):
    """One window of each length, each with a question of four tokens at most."""
    texts = Ragged.of([range(5, 5 + length) for length in lengths])
    rows = np.arange(len(lengths))
    return Windows(texts, texts, rows, rows, np.zeros_like(rows), texts.lengths, 4)


def train_step_for(model):
    labels = np.tile([1, 3], (40, 1))
    return TrainStep(model, windows=windows_of(range(3, 43)), labels=labels, settings=TrainSettings(), window_size=64)


@contextmanager
def process_group(rank, world_size, rendezvous):
    torch.distributed.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=world_size)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def steps_of_a_rank(rank, world_size, rendezvous):
    """Take a few steps, in a process of its own. Only rank 0 captures, as if the others had failed to."""
    with process_group(rank, world_size, rendezvous), pytest.MonkeyPatch.context() as monkeypatch:
        stand_in_for_flash(monkeypatch)
        monkeypatch.setattr("spanflow.qa_model.training.cuda_graph.record_graph", recorded_graph)
        train_step = train_step_for(Transformer(*without_dropout("bert")))
        if rank == 0:
            train_step.capture(BATCHES, compiled=False)
        batches = [BATCHES[3], BATCHES[9][:1], BATCHES[0], BATCHES[7]]
        results = [train_step.step(rows, StepConfig(1e-3)).tolist() for rows in batches]
    return train_step.kind, results


def training_of_a_rank(rank, world_size, rendezvous, **options):
    """Call `run_job`, in a process of its own."""
    with process_group(rank, world_size, rendezvous):
        return run_job(**options)
