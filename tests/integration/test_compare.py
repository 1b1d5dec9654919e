"""Comparing two models, and the report as a browser shows it."""

import json

from spanflow.tasks.registry import tracking
from tests.support.data import UNTRAINED, article, write_squad
from tests.support.runs import TRAINED


def test_two_versions_in_the_terminal_in_mlflow_and_in_a_browser(pipeline, cli, browser, tmp_path):
    pipeline.seed(UNTRAINED, TRAINED)
    result = cli("compare", "1", "champion", "--json")
    assert result["verdict"] == "better" and result["fixed"] and not result["broken"]
    assert result["differs"] == {"train.learning_rate": ["1e-07", "0.03"], "train.max_steps": ["1", "40"]}
    assert {row["by"] for row in result["slices"]} == {"question_type", "answer_length", "passage_length"}
    shown = cli("compare", "2", "models:/spanflow/1", "--data", pipeline.data)
    assert "spanflow v1 is worse than spanflow v2" in shown and "has learnt from the passages" in shown

    with tracking.connect() as client, browser() as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        url = "file://" + client.download_artifacts(result["run_id"], "report.html", str(tmp_path))
        page.goto(url)
        assert page.inner_text("h1") == "spanflow v2 is better than spanflow v1"
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.inner_text("#fixed .passage mark.gold.b") == page.inner_text("#fixed mark.gold")
        assert [address for address in fetched if not address.startswith("data:")] == [url]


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
