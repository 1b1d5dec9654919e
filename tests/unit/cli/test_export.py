import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import spanflow
from tests.support.data import BUNDLES

QUESTIONS, CONTEXTS = ["Which colour?", "What is the colour of it?"], ["the door is red", "a blue one, in a long hall"]


def ours(reader):
    return [page.logits for _, page in sorted(reader.window_logits(QUESTIONS, CONTEXTS), key=lambda each: each[0])]


def theirs(folder, run):
    """The logits of the first token and of the passage, through nothing of spanflow's."""
    inputs = AutoTokenizer.from_pretrained(folder)(QUESTIONS, CONTEXTS, padding=True, return_tensors="np")
    logits = np.stack(run(dict(inputs)), axis=-1)
    return [each[[0, *np.flatnonzero(np.array(inputs.sequence_ids(row)) == 1)]] for row, each in enumerate(logits)]


def test_both_folders_give_the_same_logits_and_the_card_has_data_settings_and_scores(pipeline, cli, tmp_path):
    result = pipeline(model="tiny", settings={"train.max_steps": 3})
    cli("export", "champion", "--out", tmp_path / "hf")
    assert "model.onnx" in cli("export", 1, "--format", "onnx", "--out", tmp_path / "onnx", "--json")["files"]
    network = AutoModelForQuestionAnswering.from_pretrained(tmp_path / "hf").requires_grad_(False)
    runs = {
        "hf": lambda inputs: network(**{name: torch.tensor(ids) for name, ids in inputs.items()}).to_tuple(),
        "onnx": lambda inputs: onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").run(None, inputs),
    }
    for form, run in runs.items():
        for found, expected in zip(theirs(tmp_path / form, run), ours(spanflow.load()), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)

    _, head, text = (tmp_path / "hf/README.md").read_text().split("---\n", 2)
    facts = yaml.safe_load("\n".join(line for line in text.splitlines() if line.startswith("    ")))
    assert yaml.safe_load(head)["pipeline_tag"] == "question-answering"
    assert (facts["f1"], facts["files"], facts["train.max_steps"]) == (round(result["f1"], 2), "labels.json", "3")
    assert cli("ask", f"hf:{tmp_path / 'hf'}", "--question", "Which colour?", "--context", "red", "--json")["end"] == 3


@pytest.mark.parametrize(
    ("bundle", "out", "message"), [("affinity", "new", "Only a transformer"), ("transformer", ".", "is not an empty")]
)
def test_what_cannot_be_exported_leaves_nothing(cli, tmp_path, bundle, out, message):
    (tmp_path / "mine.txt").touch()
    assert message in cli("export", BUNDLES / bundle, "--out", tmp_path / out, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
