"""`spanflow export`. The model card of a registered version is tested in integration/test_commands.py."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from spanflow import Reader
from tests.support.data import BUNDLES

MODEL = BUNDLES / "transformer"
QUESTIONS = ["Which colour?", "What is the colour of it?"]
PASSAGES = ["the door is red", "a blue one, in a long hall"]


def run_transformers(folder, inputs):
    network = AutoModelForQuestionAnswering.from_pretrained(folder).requires_grad_(False)
    return network(**{name: torch.tensor(ids) for name, ids in inputs.items()}).to_tuple()


def run_onnx(folder, inputs):
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)


@pytest.mark.parametrize(("export_format", "run"), [("hf", run_transformers), ("onnx", run_onnx)])
def test_an_exported_folder_gives_the_same_logits_without_spanflow(cli, tmp_path, export_format, run):
    folder = tmp_path / "exported"
    assert "README.md" in cli("export", MODEL, "--format", export_format, "--out", folder, "--json")["files"]
    inputs = AutoTokenizer.from_pretrained(folder)(QUESTIONS, PASSAGES, padding=True, return_tensors="np")
    exported_logits = np.stack(run(folder, dict(inputs)), axis=-1)

    windows = dict(Reader.load(MODEL).window_logits(QUESTIONS, PASSAGES))
    for row in range(len(QUESTIONS)):
        # A reader keeps the logits of the first token, which stands for "no answer", and of the passage.
        passage_positions = np.flatnonzero(np.array(inputs.sequence_ids(row)) == 1)
        np.testing.assert_allclose(exported_logits[row, [0, *passage_positions]], windows[row].logits, atol=1e-4)


def test_the_weights_of_a_model_over_2_gb_go_into_one_file_beside_it(cli, tmp_path, monkeypatch):
    export = torch.onnx.export

    def export_as_if_large(model, inputs, path, **options):
        assert isinstance(path, str)  # or torch refuses a large model
        export(model, inputs, path, **options)
        onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=512)

    monkeypatch.setattr(torch.onnx, "export", export_as_if_large)
    files = cli("export", MODEL, "--format", "onnx", "--out", tmp_path / "out", "--json")["files"]
    assert {name for name in files if not name.endswith(".json")} == {"README.md", "model.onnx", "model.onnx.data"}
    assert onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx").get_outputs()[0].name == "start_logits"


def test_an_exported_folder_can_be_used_as_an_hf_model(cli, tmp_path):
    cli("export", MODEL, "--out", tmp_path / "hf")
    answer = cli("ask", f"hf:{tmp_path / 'hf'}", "--question", "Which colour?", "--context", "red", "--json")
    assert answer["answer"] == "red"


@pytest.mark.parametrize(
    ("bundle", "out", "message"), [("affinity", "new", "Only a transformer"), ("transformer", ".", "is not an empty")]
)
def test_a_refused_export_writes_nothing(cli, tmp_path, bundle, out, message):
    (tmp_path / "mine.txt").touch()
    assert message in cli("export", BUNDLES / bundle, "--out", tmp_path / out, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
