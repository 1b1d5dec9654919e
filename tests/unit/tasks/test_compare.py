"""Comparing two files of predictions, which needs no registry."""

import pytest

from tests.support.data import article, write_squad


@pytest.mark.parametrize(
    ("a", "b", "verdict", "delta"),
    [("r-net-plus", "bert", "better", 3.7177), ("r-net-plus", "slqa-plus", "tie", -0.094)],
)
def test_published_predictions(cli, real_data, a, b, verdict, delta):
    files = (real_data / f"predictions/dev-v1.1.{name}-ensemble.json" for name in (a, b))
    result = cli("compare", *files, "--data", real_data / "squad/dev-v1.1.json.gz", "--json")
    assert (result["verdict"], result["delta_f1"]) == (verdict, pytest.approx(delta, abs=0.001))
    assert (result["interval"][0] > 0) == (verdict == "better")


@pytest.mark.parametrize("out", ["gold.json", "a.json"])
def test_the_report_replaces_no_input(cli, tmp_path, out):
    gold, predictions = write_squad(tmp_path / "gold.json", [article(1)]), tmp_path / "a.json"
    predictions.write_text("{}")
    error = cli("compare", predictions, predictions, "--data", gold, "--out", tmp_path / out, fails=True)
    assert "Write somewhere else" in error and (tmp_path / out).read_text().startswith("{")
