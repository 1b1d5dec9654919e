"""From a server's log, through suggestions and their review, to the next version."""

import json

from spanflow.flows import labelling
from spanflow.flows import pipeline as flows
from spanflow.flows.embedded import prefect_server
from spanflow.tasks.registry.versions import get_version
from tests.support.data import UNTRAINED, article, write_lines
from tests.support.runs import TRAINED


def requests(numbers, question="Which colour?"):
    contexts = [article(number)["paragraphs"][0]["context"] for number in numbers]
    return [{"question": question, "context": context, "served_by": "spanflow v1"} for context in contexts]


def test_reviewed_suggestions_train_the_next_version_and_are_not_suggested_again(pipeline, cli, tmp_path):
    pipeline.seed(UNTRAINED, TRAINED)
    known = requests(range(100))
    new = requests(range(20), question="Which colour is it?") + requests(range(100, 160))
    log = write_lines(tmp_path / "log.jsonl", known + new)
    sheet = tmp_path / "review.jsonl"
    with prefect_server():
        result = labelling.suggest(data=log, out=str(sheet), count=40)
    assert (result["suggested"], result["for_testing"], result["left_out"]) == (40, 6, {"labelled already": 100})

    rows = [json.loads(line) for line in sheet.read_text().splitlines()]
    write_lines(sheet, [row | {"accept": "x"} for row in rows[:20]] + rows[20:])
    version = pipeline(UNTRAINED, data=[pipeline.data, str(sheet)])["version"]
    with get_version("spanflow", str(version)).test_set() as test_set:
        tested = test_set.questions().questions
    assert [each.extras["chosen_as"] for each in tested if "chosen_as" in each.extras] == ["random"] * 3

    again = cli("suggest", "champion", "--data", log, "--out", tmp_path / "next.xlsx", "--json")
    assert (again["suggested"], again["left_out"]) == (60, {"labelled already": 120})


def test_two_versions_are_compared_on_a_log_with_no_labels(pipeline, cli, tmp_path):
    pipeline.seed(UNTRAINED, TRAINED)
    log = write_lines(tmp_path / "log.jsonl", requests([*range(200, 230), 200, 200]))
    with prefect_server():
        result = flows.compare(1, "champion", data=log)
    assert result["total"] == 30 and result["disagreement"] > 50 and "verdict" not in result

    shown = cli("compare", "1", "champion", "--data", log, "--out", tmp_path / "report.html")
    assert f"spanflow v2 and spanflow v1 disagree on {len(result['disagreements'])} of 30" in shown
    assert "asked 3 times" in (tmp_path / "report.html").read_text()
