"""With no model named, small data starts from a trained reader. A tiny one stands in for those on the hub."""

import pytest

import spanflow
from spanflow import SpanflowError
from spanflow.flows import config
from spanflow.qa_model.starts import Readers
from spanflow.tasks.registry.versions import get_version
from tests.support.data import BUNDLES, colours
from tests.support.runs import ran

BRIEFLY = {"train.max_minutes": 1e-9}


def test_a_run_says_what_it_started_from_and_what_the_labels_gained(pipeline, cli, tmp_path, monkeypatch):
    pipeline.seed()
    reader = str(tmp_path / "reader")
    cli("export", BUNDLES / "transformer", "--out", reader)
    monkeypatch.setitem(config._READERS_OF_PRESET, None, Readers(reader, reader))

    result = spanflow.train(pipeline.data, settings=BRIEFLY)
    start = result["start"]
    assert result["from"] == start["model"] == f"hf:{reader}"
    assert start["f1"] == cli("evaluate", f"hf:{reader}", "--data", write_test_set(tmp_path), "--json")["f1"]
    assert start["interval"][0] <= start["delta_f1"] == pytest.approx(result["f1"] - start["f1"])
    tags = get_version("spanflow", 1).tags
    assert tags["preset"] == f"from hf:{reader}" and {"start", "start_chosen"} < tags.keys()

    printed = cli("train", "--data", pipeline.data, "--set", "train.max_minutes=1e-9")
    for words in ("too few to teach the task", "Your labels gained", "at step 1, when it had seen", "Nothing has"):
        assert words in printed
    assert cli("prepare", "--data", pipeline.data, "--json")["from"] == f"hf:{reader}"
    assert "train" not in ran(spanflow.train(pipeline.data, start_from="champion", settings=BRIEFLY))

    spanflow.train(colours(tmp_path / "grown.json", 120), start_from="champion", settings=BRIEFLY)
    assert get_version("spanflow", 2).tags["preset"] == f"from hf:{reader}"

    swept = cli("sweep", "--data", pipeline.data, "--search", "train.seed=1,2", "--set", "train.max_steps=1", "--json")
    assert swept["start"]["model"] == f"hf:{reader}"


def write_test_set(folder):
    """Write the first version's test questions as a file."""
    from benchmarks.domains import write_squad

    with get_version("spanflow", 1).test_set() as test_set:
        write_squad(test_set.questions(), folder / "test.json")
    return folder / "test.json"


def test_a_start_that_cannot_be_loaded_names_the_way_out(pipeline, tmp_path, monkeypatch):
    pipeline.seed()
    monkeypatch.setitem(config._READERS_OF_PRESET, None, Readers(str(tmp_path), str(tmp_path)))
    with pytest.raises(SpanflowError, match="give --from or --model"):
        spanflow.train(pipeline.data)
