import json

import pytest

from spanflow.tasks.registry import tracking
from tests.support.data import UNTRAINED, article, write_squad


@pytest.mark.parametrize(
    ("a", "b", "verdict", "delta"),
    [("r-net-plus", "bert", "better", 3.7177), ("r-net-plus", "slqa-plus", "tie", -0.094)],
)
def test_published_predictions(cli, real_data, a, b, verdict, delta):
    files = (real_data / f"predictions/dev-v1.1.{name}-ensemble.json" for name in (a, b))
    result = cli("compare", *files, "--data", real_data / "squad/dev-v1.1.json.gz", "--json")
    assert (result["verdict"], result["delta_f1"]) == (verdict, pytest.approx(delta, abs=0.001))
    assert (result["interval"][0] > 0) == (verdict == "better")


def test_two_versions_in_the_terminal_in_mlflow_and_in_a_browser(pipeline, cli, browser, tmp_path):
    pipeline(UNTRAINED), pipeline()
    result = cli("compare", "1", "champion", "--json")
    assert result["verdict"] == "better" and result["fixed"] and not result["broken"]
    assert result["differs"] == {"train.learning_rate": ["1e-07", "0.03"], "train.max_steps": ["1", "40"]}
    assert {row["by"] for row in result["slices"]} == {"question_type", "answer_length", "passage_length"}
    shown = cli("compare", "2", "models:/spanflow/1", "--data", pipeline.data)
    assert "spanflow v1 is worse than spanflow v2" in shown and "has learnt from the passages" in shown

    with tracking.connected() as client, browser() as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url := "file://" + client.download_artifacts(result["run_id"], "report.html", str(tmp_path)))
        assert page.inner_text("h1") == "spanflow v2 is better than spanflow v1"
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True, True]
        assert page.inner_text("#fixed .passage mark.gold.b") == page.inner_text("#fixed mark.gold")
        assert [each for each in fetched if not each.startswith("data:")] == [url]


def test_users_text_stays_text_in_the_report(cli, browser, tmp_path):
    hostile = '<img src=x onerror="document.title=1">{{ 7 * 7 }}'
    one = article(1)
    paragraph = one["paragraphs"][0]
    paragraph["context"] += hostile
    paragraph["qas"] = [paragraph["qas"][0] | {"id": hostile, "question": hostile}]
    for name, answer in (("<b>a", hostile), ("b", paragraph["qas"][0]["answers"][0]["text"])):
        (tmp_path / f"{name}.json").write_text(json.dumps({hostile: answer}))
    gold = write_squad(tmp_path / "gold.json", [one])
    cli("compare", tmp_path / "<b>a.json", tmp_path / "b.json", "--data", gold, "--out", tmp_path / "report.html")
    with browser() as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.title() == "<b>a and b" and page.locator("img").count() == 0
        assert page.inner_text("#fixed").count(hostile) == 4


@pytest.mark.parametrize("out", ["gold.json", "a.json"])
def test_the_report_replaces_no_input(cli, tmp_path, out):
    gold, predictions = write_squad(tmp_path / "gold.json", [article(1)]), tmp_path / "a.json"
    predictions.write_text("{}")
    error = cli("compare", predictions, predictions, "--data", gold, "--out", tmp_path / out, fails=True)
    assert "Write somewhere else" in error and (tmp_path / out).read_text().startswith("{")
