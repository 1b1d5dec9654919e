"""What a reference to a model knows of it, and where it runs it."""

import pytest
import torch

from spanflow import Reader
from spanflow.qa_model import devices
from spanflow.qa_model.bundle import load_fingerprints
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.worker.cached_model import CachedModel
from tests.support.data import BUNDLES


def test_only_a_reader_that_a_gpu_would_speed_up_counts_for_one():
    sizes = {name: ModelRef.resolve(BUNDLES / name).gpu_parameters() for name in ("transformer", "int8", "affinity")}
    parameters = Reader.load(BUNDLES / "transformer").describe()[1]
    assert sizes == {"transformer": pytest.approx(parameters, rel=0.5), "int8": 0, "affinity": 0}


@pytest.mark.parametrize(("characters", "device"), [(1000, "cpu"), (10**12, "auto"), (None, "auto")])
def test_a_short_text_does_not_start_a_gpu(monkeypatch, characters, device):
    asked = []
    monkeypatch.setattr(devices, "pick_device", lambda wanted: asked.append(wanted) or torch.device("cpu"))
    ModelRef.resolve(BUNDLES / "transformer").reader(characters=characters)
    assert asked == [device]


def test_a_bundle_read_as_a_hugging_face_folder_is_another_model():
    def passages_seen(model):
        return len(load_fingerprints(CachedModel.copy_of(ModelRef.resolve(model)).bundle))

    assert passages_seen(f"hf:{BUNDLES / 'transformer'}") == 0
    assert passages_seen(BUNDLES / "transformer") > 0
