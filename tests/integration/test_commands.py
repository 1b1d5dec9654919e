"""The commands that need a Prefect server or a registered version. The others are tested in unit/cli."""

import gzip
import json

import pytest
import yaml

from tests.support.data import article, colours

ONE_ARTICLE = json.dumps({"data": [article(1)]}).encode()
# For each file name: its content, and a part of the error.
BAD_FILES = {
    "missing.json": (None, "There is no file or folder"),
    "empty.json": (b"", "it is empty"),
    "cut.json": (ONE_ARTICLE[:-20], "cut off"),
    "cut.json.gz": (gzip.compress(ONE_ARTICLE)[:-20], "cut off"),
    "shape.json": (b'{"data": 3}', "shape.json"),
    "small.json": (ONE_ARTICLE, "too small to split"),
}


@pytest.mark.usefixtures("pipeline")
@pytest.mark.parametrize("name", BAD_FILES)
def test_training_on_a_bad_file_gives_one_message_and_no_output(cli, tmp_path, home, name):
    content, message = BAD_FILES[name]
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert message in cli("train", "--data", tmp_path / name, "--model", "tiny", "--json", fails=True)
    assert not list(home.glob("cache/ingest/*"))
    assert not (home / "registry").exists()


def test_check_predicts_the_split_of_a_run(pipeline, cli):
    setting = "--set=ingest.test=0.3"
    counts = cli(*pipeline.command("prepare"), setting, "--json")["counts"]
    predicted = cli("check", pipeline.data, setting, "--json")["split"]
    assert predicted == {split: counts[f"{split}_questions"] for split in ("train", "validation", "test")}


def test_a_model_can_be_named_by_version_alias_uri_or_folder(pipeline, cli, tmp_path, home):
    pipeline.seed()
    assert "Registered spanflow version 1, the new champion" in cli(*pipeline.command())

    passage = tmp_path / "passage.txt"
    passage.write_text("ball\r\ndern blue fist.", newline="")  # offsets must count both characters of the line end
    (bundle,) = home.glob("cache/train/*/bundle")
    for model in ("1", "champion", "models:/spanflow/1", "models:/spanflow@challenger", bundle):
        answer = cli("ask", model, "--question", "Which colour?", "--file", passage, "--json")
        assert (answer["answer"], answer["start"], answer["end"]) == ("blue", 11, 15)

    scores = cli("evaluate", "1", "--data", pipeline.data, "--json")
    assert (scores["total"], scores["f1"]) == (200, 100)
    assert 100 < scores["seen_questions"] < 200


def test_the_model_card_of_a_version_has_its_data_settings_and_scores(pipeline, cli, tmp_path):
    data = colours(tmp_path / "few.json", count=40)
    result = pipeline(model="tiny", data=data, settings={"train.max_steps": 1, "model.int8": False})
    cli("export", "champion", "--out", tmp_path / "hf")

    _, front_matter, text = (tmp_path / "hf/README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front_matter)["pipeline_tag"] == "question-answering"
    indented_lines = [line for line in text.splitlines() if line.startswith("    ")]
    card = yaml.safe_load("\n".join(indented_lines))
    assert card["f1"] == round(result["f1"], 2)
    assert card["files"] == "few.json"
    assert card["train.max_steps"] == "1"
