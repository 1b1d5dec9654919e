import gzip
import json

import pytest

from tests.support.data import article, colours, write_squad
from tests.support.runs import program


@pytest.mark.parametrize(
    ("name", "exact_match", "f1"),
    [
        ("dev-v1.1.bert-ensemble", 86.2062, 92.1956),
        ("dev-v1.1.r-net-plus-ensemble", 82.4693, 88.4779),
        ("dev-v1.1.slqa-plus-ensemble", 81.9489, 88.3839),
        ("dev-v1.1.logistic-regression", 40.1419, 50.9815),
        ("dev-v2.0.bert-single", 78.7417, 81.7753),
    ],
)
def test_score_reproduces_the_published_scores(cli, real_data, name, exact_match, f1):
    result = cli("score", real_data / f"squad/{name[:8]}.json.gz", real_data / f"predictions/{name}.json", "--json")
    assert (result["exact_match"], result["f1"]) == pytest.approx((exact_match, f1), abs=0.001)


def test_help_and_score_import_no_torch_prefect_or_mlflow(tmp_path):
    (tmp_path / "p.json").write_text('{"1-0": "x"}')
    for arguments in (["--help"], ["score", colours(tmp_path / "gold.json"), tmp_path / "p.json"]):
        done = program("spanflow", *arguments, env={"PYTHONPROFILEIMPORTTIME": 1})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "typer" in imported and not {"torch", "prefect", "mlflow"} & imported


def test_score_will_not_guess_which_question_an_id_means(cli, tmp_path):
    one = article(1)
    one["paragraphs"][0]["qas"][1]["id"] = "1-0"
    (tmp_path / "p.json").write_text('{"1-0": "x"}')
    assert "have the id '1-0'" in cli("score", write_squad(tmp_path / "a.json", [one]), tmp_path / "p.json", fails=True)
    assert "None of the predictions" in cli("score", "sample", tmp_path / "p.json", fails=True)


def test_reading_makes_no_workspace(cli, home):
    counts = {"passages": 100, "questions": 300, "unanswerable": 0, "repaired": 0, "rejected": 0}
    assert counts.items() <= cli("check", "sample", "--json").items()
    assert cli("versions", "--json")["champion"] is None and cli("cache", "--json")["entries"] == []
    assert "No model named 'spanflow'" in cli("ask", "champion", "--question", "Who?", "--context", "Ada.", fails=True)
    assert not home.exists()


WHOLE = json.dumps({"data": [article(1)]}).encode()
BAD_FILES = {
    "missing.json": (None, "There is no file or folder"),
    "empty.json": (b"", "it is empty"),
    "cut.json": (WHOLE[:-20], "cut off"),
    "cut.json.gz": (gzip.compress(WHOLE)[:-20], "cut off"),
    "shape.json": (b'{"data": 3}', "shape.json"),
    "small.json": (WHOLE, "too small to split"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gives_one_message_and_no_output(pipeline, cli, tmp_path, home, name):
    content, message = BAD_FILES[name]
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert message in cli("train", "--data", tmp_path / name, "--model", "tiny", "--json", fails=True)
    assert not list(home.glob("cache/ingest/*")) and not (home / "registry").exists()


def test_a_model_is_named_in_any_of_its_ways(pipeline, cli, tmp_path, home):
    assert "Registered spanflow version 1, the new champion" in cli(*pipeline.command())
    (tmp_path / "passage.txt").write_text("ball\r\ndern blue fist.", newline="")
    (bundle,) = home.glob("cache/train/*/bundle")
    for model in ("1", "champion", "models:/spanflow/1", "models:/spanflow@challenger", bundle):
        answer = cli("ask", model, "--question", "Which colour?", "--file", tmp_path / "passage.txt", "--json")
        assert (answer["answer"], answer["start"], answer["end"]) == ("blue", 11, 15)
    result = cli("evaluate", "1", "--data", pipeline.data, "--json")
    assert (result["total"], result["f1"]) == (200, 100) and 100 < result["seen_questions"] < 200
