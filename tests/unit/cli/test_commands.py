"""`--help`, `score`, `ask` and `evaluate`. Commands that need a server are tested in integration/test_commands.py."""

import pytest

from spanflow.cli.main import COMMANDS
from tests.support.data import BUNDLES, article, colours, write_squad
from tests.support.runs import program


@pytest.fixture
def predictions(tmp_path):
    """A file with one wrong prediction, for the first question of `article(1)`."""
    path = tmp_path / "predictions.json"
    path.write_text('{"1-0": "x"}')
    return path


def test_help_has_room_for_the_whole_summary_of_each_command(cli):
    printed = cli("--help")
    for command in COMMANDS:
        summary = command.__doc__.splitlines()[0]
        assert summary in printed
        assert summary in cli(command.__name__, "--help")


def test_help_and_score_import_no_torch_prefect_or_mlflow(tmp_path, predictions):
    for arguments in (["--help"], ["score", colours(tmp_path / "gold.json"), predictions]):
        process = program("spanflow", *arguments, env={"PYTHONPROFILEIMPORTTIME": 1})
        assert process.returncode == 0
        imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert "typer" in imported
        assert not {"torch", "prefect", "mlflow"} & imported


@pytest.mark.parametrize(
    ("dev_set", "model", "exact_match", "f1"),
    [
        ("dev-v1.1", "bert-ensemble", 86.2062, 92.1956),
        ("dev-v1.1", "r-net-plus-ensemble", 82.4693, 88.4779),
        ("dev-v1.1", "slqa-plus-ensemble", 81.9489, 88.3839),
        ("dev-v1.1", "logistic-regression", 40.1419, 50.9815),
        ("dev-v2.0", "bert-single", 78.7417, 81.7753),
    ],
)
def test_score_reproduces_the_published_scores(cli, real_data, dev_set, model, exact_match, f1):
    gold = real_data / f"squad/{dev_set}.json.gz"
    result = cli("score", gold, real_data / f"predictions/{dev_set}.{model}.json", "--json")
    assert (result["exact_match"], result["f1"]) == pytest.approx((exact_match, f1), abs=0.001)


def test_score_counts_the_questions_that_have_no_prediction(cli, tmp_path, predictions):
    printed = cli("score", colours(tmp_path / "gold.json", count=2), predictions)
    assert "F1 0.00, exact match 0.00" in printed
    assert "Questions with no prediction, which score 0: 3." in printed


def test_score_refuses_ids_that_are_ambiguous_or_all_unknown(cli, tmp_path, predictions):
    repeated_id = article(1)
    repeated_id["paragraphs"][0]["qas"][1]["id"] = "1-0"
    gold = write_squad(tmp_path / "gold.json", [repeated_id])
    assert "have the id '1-0'" in cli("score", gold, predictions, fails=True)
    assert "None of the predictions" in cli("score", "sample", predictions, fails=True)


def test_ask_prints_the_answer_and_where_it_is(cli):
    command = ["ask", BUNDLES / "affinity", "--question", "Which colour?", "--context", " ", "--context", "blue"]
    score = cli(*command, "--json")["score"]
    assert cli(*command) == f"blue\npassage 2, characters 0 to 4, score {score:.2f}\n"


def test_evaluate_prints_the_scores_overall_and_by_slice(cli, tmp_path):
    command = ["evaluate", BUNDLES / "affinity", "--data", colours(tmp_path / "gold.json", count=5)]
    f1 = cli(*command, "--json")["f1"]
    printed = cli(*command)
    assert f"F1 {f1:.2f} (95% interval" in printed
    assert "up to 100 words" in printed


def test_commands_that_only_read_make_no_workspace(cli, home):
    counts = {"passages": 100, "questions": 300, "unanswerable": 0, "repaired": 0, "rejected": 0}
    assert counts.items() <= cli("check", "sample", "--json").items()
    assert cli("versions", "--json")["champion"] is None
    assert cli("cache", "--json")["entries"] == []
    assert "No model named 'spanflow'" in cli("ask", "champion", "--question", "Who?", "--context", "Ada.", fails=True)
    assert not home.exists()
