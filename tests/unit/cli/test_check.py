"""`spanflow check`."""

import polars as pl

from tests.support.data import colours, sample_articles, write_lines, write_squad


def row(question, answer):
    return {"question": question, "context": "The ferry was built by Ingrid Solberg in 1962.", "answer": answer}


def test_duplicates_contradictions_and_rejections_are_shown_by_file_and_row(cli, tmp_path):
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
    result = cli("check", first, second, "--out", tmp_path / "issues.csv", "--json")
    assert result["files"] == [
        {"file": "a.jsonl", "questions": 2, "repaired": 0, "rejected": 0},
        {"file": "b.jsonl", "questions": 3, "repaired": 0, "rejected": 1},
    ]
    assert (result["duplicated"], result["contradicted"]) == (1, 2)
    assert "1 of 6 questions were" in result["stops"]
    assert pl.read_csv(tmp_path / "issues.csv").drop("file").rows() == [
        ("rejection", "line 4", "'=1+1", "the answer is not in the passage"),
        ("contradiction", "line 2", "line 2", "it has 'ferry', but a.jsonl, line 2 has '1962'"),
        ("contradiction", "line 3", "line 3", "it has no answer, but a.jsonl, line 2 has '1962'"),
        ("duplicate", "line 1", "line 1", "it repeats a.jsonl, line 1"),
    ]

    printed = cli("check", first, second)
    assert "b.jsonl, line 4 (id =1+1): the answer is not in the passage" in printed
    assert "A run would stop" in printed


def test_overlap_with_a_test_set_is_shown_by_row(cli, tmp_path):
    test_set = write_squad(tmp_path / "test.json", sample_articles()[:2])
    result = cli("check", "sample", "--eval", test_set, "--json")
    assert result["test_overlap"] == 6
    assert result["overlaps"][0]["place"] == "data[0].paragraphs[0].qas[0]"
    assert sum(result["split"].values()) == 300


def test_check_says_when_a_run_would_have_too_little_data(cli, tmp_path):
    two_articles = colours(tmp_path / "two.json", count=2)
    assert "too small to split" in cli("check", two_articles, "--out", tmp_path / "new/a.xlsx")
    assert "300 of the 300 training" in cli("check", "sample", "--eval", "sample", "--json")["stops"]
