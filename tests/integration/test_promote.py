"""The gate as a run meets it: which new versions become champion, and what a rollback does to that."""

import json
from pathlib import Path

import pytest

from spanflow import SpanflowError
from spanflow.tasks.registry import champion, tracking
from spanflow.tasks.registry.versions import get_aliases
from tests.support.data import UNTRAINED, article, colours, write_squad
from tests.support.runs import TRAINED, api, ran
from tests.support.servers import serving, until


def test_the_champion_moves_only_on_a_gain_and_each_outcome_is_announced(pipeline, prefect_api, monkeypatch):
    pipeline.seed(UNTRAINED, TRAINED)  # for their cache: under another name they are registered and judged anew
    name = "announced"
    calls = []

    def webhook(method, path, headers, body):
        calls.append(json.loads(body))
        return 200, b""

    with serving(webhook) as url:
        monkeypatch.setenv("SPANFLOW_WEBHOOK", url)
        runs = [UNTRAINED, TRAINED, {"train.seed": 1}, {"train.seed": 1}]
        results = [pipeline(changes, name=name) for changes in runs]
        with pytest.raises(SpanflowError):
            pipeline({"train.learning_rate": 1e37, "train.clip": None}, name=name)
    outcomes = [(result["promoted"], result["champion"]) for result in results]
    assert outcomes == [(True, 1), (True, 2), (False, 2), (False, 2)]
    assert "does not show a gain" in results[2]["reason"] and ran(results[3]) == []
    assert get_aliases(name) == {"champion": 2, "challenger": 3}

    expected = ["spanflow.promoted", "spanflow.promoted", "spanflow.held", "spanflow.failed"]
    assert [call["event"] for call in calls] == expected and "not finite" in calls[-1]["text"]

    def events():
        wanted = {"resource": {"id": [f"spanflow.model.{name}"]}, "order": "ASC"}
        return [event["event"] for event in api(prefect_api, "events/filter", filter=wanted)["events"]]

    until(lambda: events() == expected, 60)

    assert pipeline({"train.seed": 1, "gate.rule": "not_worse"}, name=name)["promoted"]  # and the webhook is dead


def test_the_floor_holds_even_a_first_model(pipeline):
    pipeline.seed(UNTRAINED)  # for its cache
    result = pipeline(UNTRAINED | {"gate.floor": 90}, name="first")
    assert "below the floor of 90" in result["reason"] and get_aliases("first") == {"challenger": 1}


def test_data_that_has_shrunk_sharply_is_not_promoted(pipeline):
    pipeline.seed(UNTRAINED)
    colours(Path(pipeline.data), 50)
    assert "the training data has shrunk" in pipeline()["reason"]


def test_when_the_data_grows_the_champion_is_scored_on_the_new_test_set(pipeline):
    pipeline.seed(UNTRAINED)
    (before,) = champion.overview("spanflow")["versions"]
    colours(Path(pipeline.data), 200)
    after = pipeline()
    assert after["promoted"] and after["total"] > before["total"]
    assert f"on {after['total'] // 2} passages" in after["reason"]


def test_a_test_set_that_the_champion_has_learnt_from_decides_nothing(pipeline, tmp_path):
    pipeline(UNTRAINED, eval=colours(tmp_path / "far.json", 20, first=500))
    result = pipeline(data=colours(tmp_path / "new.json", 100, first=200), eval=colours(tmp_path / "seen.json", 20))
    assert "only 0 passages of its test set are new to both" in result["reason"]


def test_a_gain_on_its_own_test_set_is_not_enough_if_it_loses_on_the_champions(pipeline, tmp_path):
    def last_words(numbers):
        for relabelled in map(article, numbers):
            paragraph = relabelled["paragraphs"][0]
            answers = [{"text": paragraph["context"].split()[-1], "answer_start": paragraph["context"].rindex(" ") + 1}]
            paragraph["qas"] = [question | {"answers": answers} for question in paragraph["qas"]]
            yield relabelled

    pipeline(data=write_squad(tmp_path / "other.json", last_words(range(300, 400))))
    result = pipeline()
    assert not result["promoted"] and result["reason"].endswith("F1 on the champion's test set")
    assert [pipeline({"gate.allowed_forgetting": points})["promoted"] for points in (1, 100)] == [False, True]


def test_a_rollback_holds_promotion_until_the_next_promote(pipeline, cli):
    pipeline.seed(UNTRAINED, TRAINED)
    assert cli("rollback", "--reason", "[bold]complaints", "--json")["champion"] == 1
    assert "no champion before version 1" in cli("rollback", fails=True)
    assert ran(pipeline()) == []
    assert "a rollback holds promotion" in pipeline({"train.seed": 1})["reason"]
    shown = cli("versions")
    assert "on hold" in shown and "[bold]complaints" in shown

    assert cli("promote", "1", "--json")["hold"] is None
    assert pipeline({"train.seed": 1})["promoted"]
    listing = cli("versions", "--json")
    assert [(entry["version"], entry["outcome"], entry["by"]) for entry in listing["history"]] == [
        (1, "promoted", "gate"),
        (2, "promoted", "gate"),
        (1, "rolled back", "hand"),
        (3, "held", "gate"),
        (1, "promoted", "hand"),
        (3, "promoted", "gate"),
    ]
    assert listing["versions"][2]["aliases"] == ["challenger", "champion"]
    assert "has no version or alias '9'" in cli("promote", "9", fails=True)


def test_an_alias_moved_in_mlflow_is_respected_and_recorded(pipeline):
    pipeline.seed(UNTRAINED, TRAINED)
    with tracking.connect() as client:
        client.set_registered_model_alias("spanflow", "champion", "1")
    assert pipeline()["champion"] == 1
    assert champion.overview("spanflow")["history"][-1]["reason"] == "the alias was moved in MLflow"
