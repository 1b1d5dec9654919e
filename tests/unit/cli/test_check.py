import polars as pl

from tests.support.data import colours, sample_articles, write_lines, write_squad

CONTEXT = "The ferry was built by Ingrid Solberg in 1962."


def test_duplicates_contradictions_and_rejections_are_shown_by_file_and_row(cli, tmp_path):
    def asked(question, answer):
        return {"question": question, "context": CONTEXT, "answer": answer}

    first = write_lines(tmp_path / "a.jsonl", [asked("Who built it?", "Ingrid Solberg"), asked("When?", "1962")])
    rows = [asked("who built it", "Solberg"), asked("When?", "ferry"), asked("When?", []), asked("Why?", "=cost")]
    second = write_lines(tmp_path / "b.jsonl", [*rows[:3], rows[3] | {"id": "=1+1"}])
    result = cli("check", first, second, "--out", tmp_path / "remarks.csv", "--json")
    assert [list(each.values()) for each in result["files"]] == [["a.jsonl", 2, 0, 0], ["b.jsonl", 3, 0, 1]]
    assert (result["duplicated"], result["contradicted"]) == (1, 2) and "1 of 6 questions were" in result["stops"]
    assert pl.read_csv(tmp_path / "remarks.csv").drop("file").rows() == [
        ("rejection", "line 4", "'=1+1", "the answer is not in the passage"),
        ("contradiction", "line 2", "line 2", "it has 'ferry', but a.jsonl, line 2 has '1962'"),
        ("contradiction", "line 3", "line 3", "it has no answer, but a.jsonl, line 2 has '1962'"),
        ("duplicate", "line 1", "line 1", "it repeats a.jsonl, line 1"),
    ]
    assert "A run would stop" in cli("check", first, second)


def test_overlap_with_a_test_set_is_shown_by_row(cli, tmp_path):
    result = cli("check", "sample", "--eval", write_squad(tmp_path / "test.json", sample_articles()[:2]), "--json")
    assert (result["test_overlap"], result["overlaps"][0]["place"]) == (6, "data[0].paragraphs[0].qas[0]")
    assert sum(result["split"].values()) == 300


def test_check_says_when_a_run_would_stop_for_want_of_data(cli, tmp_path):
    assert "too small to split" in cli("check", colours(tmp_path / "two.json", 2), "--out", tmp_path / "new/a.xlsx")
    assert "300 of the 300 training" in cli("check", "sample", "--eval", "sample", "--json")["stops"]


def test_check_foretells_the_split_of_a_run(pipeline, cli, tmp_path):
    data = "--set=ingest.test=0.3", colours(tmp_path / "labels.json")
    counts = cli(*pipeline.command("prepare"), data[0], "--json")["counts"]
    assert cli("check", *data, "--json")["split"] == {
        side: counts[f"{side}_questions"] for side in ("train", "validation", "test")
    }
