"""`spanflow check`."""

import json
import sys
from pathlib import Path

import polars as pl
import pytest

from spanflow.cli.main import main
from tests.support.data import colours, sample_articles, write_lines, write_squad


@pytest.fixture
def refused(capsys, monkeypatch):
    """Run `check` on data that a run would refuse. It must exit with 1, and this gives the report that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["spanflow", "check", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 1
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return run


INPUTS = Path(__file__).parents[1] / "qa_model/data/inputs"


def row(question, answer):
    return {"question": question, "context": "The ferry was built by Ingrid Solberg in 1962.", "answer": answer}


def test_duplicates_contradictions_and_rejections_are_shown_by_file_and_row(refused, tmp_path):
    first = write_lines(tmp_path / "a.jsonl", [row("Who built it?", "Ingrid Solberg"), row("When?", "1962")])
    second = write_lines(
        tmp_path / "b.jsonl",
        [
            row("who built it", "Solberg"),
            row("When?", "ferry"),
            row("When?", []),
            row("Why?", "=cost") | {"id": "=1+1"},
        ],
    )
    result = refused(first, second, "--out", tmp_path / "issues.csv", "--json")
    assert result["files"] == [
        {"file": "a.jsonl", "questions": 2, "repaired": 0, "rejected": 0},
        {"file": "b.jsonl", "questions": 1, "repaired": 0, "rejected": 1},
    ]
    assert (result["duplicated"], result["contradicted"]) == (1, 2)
    assert "1 of 4 questions were" in result["stops"]
    assert pl.read_csv(tmp_path / "issues.csv").drop("file").rows() == [
        ("rejection", "line 4", "'=1+1", "the answer is not in the passage"),
        ("contradiction", "line 2", "line 2", "it has 'ferry', but a.jsonl, line 2 has '1962'"),
        ("contradiction", "line 3", "line 3", "it has no answer, but a.jsonl, line 2 has '1962'"),
        ("duplicate", "line 1", "line 1", "it repeats a.jsonl, line 1"),
    ]

    printed = refused(first, second)
    assert "b.jsonl, line 4 (id =1+1): the answer is not in the passage" in printed
    assert "A run would stop" in printed


def test_overlap_with_a_test_set_is_shown_by_row(cli, tmp_path):
    test_set = write_squad(tmp_path / "test.json", sample_articles()[:2])
    result = cli("check", "sample", "--eval", test_set, "--json")
    assert result["test_overlap"] == 6
    assert result["overlaps"][0]["place"] == "data[0].paragraphs[0].qas[0]"
    assert sum(result["split"].values()) == 300


def test_check_says_when_a_run_would_have_too_little_data(refused, tmp_path):
    two_articles = colours(tmp_path / "two.json", count=2)
    assert "too small to split" in refused(two_articles, "--out", tmp_path / "new/a.xlsx")
    assert "300 of the 300 training" in refused("sample", "--eval", "sample", "--json")["stops"]


def test_an_outvoted_span_is_shown_as_a_contradiction(refused):
    result = refused(INPUTS / "ls-outvoted.json", "--json")
    assert (result["questions"], result["unanswerable"], result["contradicted"]) == (1, 1, 1)
    assert result["contradictions"][0]["reason"] == "it has 'A flood', but another of its annotations has no answer"


def test_a_saved_data_set_is_read_from_its_folder(refused):
    assert refused(INPUTS / "saved-dataset", "--json")["questions"] == 2


def test_markers_and_answer_labels_are_settings(refused):
    result = refused(INPUTS / "typed-no-answer.csv", "--set", "ingest.no_answer=-,0", "--json")
    assert (result["unanswerable"], result["rejected"]) == (4, 0)
    result = refused(INPUTS / "ls-other-labels.json", "--set", "ingest.answer_labels=Evidence", "--json")
    assert (result["questions"], result["rejected"]) == (1, 1)


@pytest.mark.parametrize("name", ["row-per-annotator.csv", "empty-text-list.jsonl"])
def test_score_reads_the_labels_as_check_does(cli, name):
    result = cli("score", INPUTS / name, (INPUTS / name).with_suffix(".pred.json"), "--json")
    assert (result["total"], result["exact_match"], result["f1"]) == (2, 100, 100)
