"""Small steps to capture, and stand-ins for what only a CUDA card has, so that the code around it runs on a CPU."""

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
from tests.support.data import random_encoder

_READ_ON_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero"}


def masked_attention(query, key, value, starts, _, longest, __, *, scale, window_size):
    """What `varlen_attn` is documented to give, from one dense mask."""
    token = torch.arange(len(query))
    sequence = torch.searchsorted(starts, token, right=True)
    visible = sequence[:, None] == sequence
    if window_size != (-1, -1):
        ahead = token - token[:, None]
        visible &= (ahead >= -window_size[0]) & (ahead <= window_size[1])
    scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * scale
    weights = scores.masked_fill(~visible, -torch.inf).softmax(dim=-1)
    return torch.einsum("hqk,khd->qhd", weights, value.float()).to(query.dtype)


class Recording(TorchDispatchMode):
    """The operations that run inside, with their very tensors and constants, as a CUDA graph keeps them."""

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
            for place, value in zip(tree_leaves(recorded), tree_leaves(operation(*arguments, **options))):
                if isinstance(place, torch.Tensor) and place is not value:
                    place.copy_(value)


def recorded_graph(run):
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
    monkeypatch.setattr("spanflow.qa_model.training.capture.cuda_graph", recorded_graph)


def without_dropout(family):
    network, tokenizer = random_encoder(family, spread=0.2)
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return network, tokenizer


def stepper_for(model):
    texts, rows = Ragged.of([range(5, 5 + length) for length in range(3, 43)]), np.arange(40)
    windows = Windows(texts, texts, rows, rows, 0 * rows, texts.lengths, 4)
    return TrainStep(model, windows, np.tile([1, 3], (40, 1)), TrainSettings(), 64)


PLAN = np.split(np.arange(40), 10)


def steps_of_a_rank(rank, world, meeting):
    """For a process of its own. Only rank 0 captures, as if the others had failed to."""
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=world)
    with pytest.MonkeyPatch.context() as monkeypatch:
        stand_in_for_flash(monkeypatch)
        monkeypatch.setattr("spanflow.qa_model.training.capture.cuda_graph", recorded_graph)
        stepper = stepper_for(Transformer(*without_dropout("bert")))
        if rank == 0:
            stepper.capture(PLAN, compiled=False)
        results = [stepper.step(rows, StepConfig(1e-3)).tolist() for rows in (PLAN[3], PLAN[9][:1], PLAN[0], PLAN[7])]
    torch.distributed.destroy_process_group()
    return stepper.kind, results
