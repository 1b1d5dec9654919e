import json
import threading
from pathlib import Path

import pytest

from spanflow import SpanflowError
from spanflow.tasks.registry import champion, tracking
from spanflow.tasks.registry import versions as registry
from spanflow.tasks.registry.history import History, HistoryEntry
from tests.support.data import UNTRAINED, article, colours, write_squad
from tests.support.runs import Process, api, ran
from tests.support.servers import Outage, serving, until


def test_the_champion_moves_only_on_a_gain_and_each_outcome_is_announced(pipeline, prefect_api, monkeypatch):
    calls, name = [], "announced"
    with serving(lambda *request: (calls.append(json.loads(request[3])), (200, b""))[1]) as url:
        monkeypatch.setenv("SPANFLOW_WEBHOOK", url)
        results = [pipeline(changes, name=name) for changes in (UNTRAINED, {}, {"train.seed": 1}, {"train.seed": 1})]
        with pytest.raises(SpanflowError):
            pipeline({"train.learning_rate": 1e37, "train.clip": None}, name=name)
    assert [(each["promoted"], each["champion"]) for each in results] == [(True, 1), (True, 2), (False, 2), (False, 2)]
    assert "does not show a gain" in results[2]["reason"] and ran(results[3]) == []
    assert registry.aliases(name) == {"champion": 2, "challenger": 3}

    expected = ["spanflow.promoted", "spanflow.promoted", "spanflow.held", "spanflow.failed"]
    assert [call["event"] for call in calls] == expected and "not finite" in calls[-1]["text"]
    events = {"resource": {"id": [f"spanflow.model.{name}"]}, "order": "ASC"}
    until(
        lambda: [each["event"] for each in api(prefect_api, "events/filter", filter=events)["events"]] == expected, 60
    )

    assert pipeline({"train.seed": 1, "gate.rule": "not_worse"}, name=name)["promoted"]  # and the webhook is dead


def test_the_floor_holds_even_a_first_model(pipeline):
    result = pipeline(UNTRAINED | {"gate.floor": 90})
    assert "below the floor of 90" in result["reason"] and registry.aliases("spanflow") == {"challenger": 1}


def test_data_that_has_shrunk_sharply_is_not_promoted(pipeline):
    pipeline(UNTRAINED)
    colours(Path(pipeline.data), 50)
    assert "the training data has shrunk" in pipeline()["reason"]


def test_when_the_data_grows_the_champion_is_scored_on_the_new_test_set(pipeline):
    before = pipeline(UNTRAINED)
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
        for each in map(article, numbers):
            paragraph = each["paragraphs"][0]
            answers = [{"text": paragraph["context"].split()[-1], "answer_start": paragraph["context"].rindex(" ") + 1}]
            paragraph["qas"] = [question | {"answers": answers} for question in paragraph["qas"]]
            yield each

    pipeline(data=write_squad(tmp_path / "other.json", last_words(range(300, 400))))
    result = pipeline()
    assert not result["promoted"] and result["reason"].endswith("F1 on the champion's test set")
    assert [pipeline({"gate.allowed_forgetting": points})["promoted"] for points in (1, 100)] == [False, True]


def test_a_rollback_holds_promotion_until_the_next_promote(pipeline, cli):
    pipeline(UNTRAINED)
    assert "no champion before version 1" in cli("rollback", fails=True)
    pipeline()
    assert cli("rollback", "--reason", "[bold]complaints", "--json")["champion"] == 1
    assert ran(pipeline()) == []
    assert "a rollback holds promotion" in pipeline({"train.seed": 1})["reason"]
    shown = cli("versions")
    assert "on hold" in shown and "[bold]complaints" in shown

    assert cli("promote", "1", "--json")["hold"] is None
    assert pipeline({"train.seed": 1})["promoted"]
    listing = cli("versions", "--json")
    assert [(each["version"], each["outcome"], each["by"]) for each in listing["history"]] == [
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
    pipeline(UNTRAINED), pipeline()
    with tracking.connected() as client:
        client.set_registered_model_alias("spanflow", "champion", "1")
    assert pipeline()["champion"] == 1
    assert champion.overview("spanflow")["history"][-1]["reason"] == "the alias was moved in MLflow"


def test_of_two_decisions_against_one_champion_only_the_first_is_written(pipeline):
    pipeline(UNTRAINED), pipeline(UNTRAINED | {"train.seed": 1, "gate.floor": 99}), pipeline({"gate.score_diff": 100})
    with tracking.connected() as client:
        one, other = History(client, "spanflow"), History(client, "spanflow")
        assert one.append(HistoryEntry(outcome="promoted", version=2, reason="first"))
        assert not other.append(HistoryEntry(outcome="promoted", version=3, reason="second"))
    assert registry.aliases("spanflow")["champion"] == other.champion == 2


def test_a_run_that_loses_the_race_to_make_an_alias_carries_on(pipeline, mlflow_server, monkeypatch):
    refusal = {"error_code": "BAD_REQUEST", "message": "(psycopg2.errors.UniqueViolation) duplicate key value"}
    refusals, forward = [(400, json.dumps(refusal).encode())], Outage(mlflow_server)

    def refuse_once(method, path, headers, body):
        reply = forward(method, path, headers, body)
        return refusals.pop() if refusals and method == "POST" and path.endswith("/alias") else reply

    with serving(refuse_once) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert pipeline(name="collided")["promoted"] and not refusals


def test_two_hosts_that_finish_together_do_not_both_replace_the_champion(
    pipeline, mlflow_server, tmp_path, monkeypatch
):
    """Both have judged against version 1 before either may write."""

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    pipeline(UNTRAINED, name="race")
    both, forward = threading.Barrier(2), Outage(mlflow_server)

    def hold_the_second_entry(method, path, headers, body):
        if path.endswith("log-parameter") and b"000002" in body:
            both.wait(120)
        return forward(method, path, headers, body)

    with serving(hold_the_second_entry) as url:
        hosts = [{"SPANFLOW_HOME": str(tmp_path / host), "MLFLOW_TRACKING_URI": url} for host in "ab"]
        runs = [pipeline.spawn({"train.seed": seed}, env=host, name="race") for seed, host in enumerate(hosts)]
        loser, winner = sorted(map(Process.result, runs), key=lambda result: result["promoted"])
    assert (loser["promoted"], winner["promoted"]) == (False, True)
    assert loser["champion"] == winner["version"] == registry.aliases("race")["champion"]


def test_the_history_outlives_a_long_reason_and_the_loss_of_its_run(pipeline, cli):
    pipeline()
    assert "too long" in cli("promote", "1", "--reason", "why " * 2000, fails=True)
    with tracking.connected() as client:
        entry = HistoryEntry(outcome="promoted", version=1, reason="why " * 2000)
        client.log_param(History(client, "spanflow").run_id, "000002", entry.model_dump_json())
        assert [each["version"] for each in cli("versions", "--json")["history"]] == [1, 1]
        client.set_registered_model_tag("spanflow", "spanflow.history", "0" * 32)
    assert [each["by"] for each in cli("promote", "1", "--json")["history"]] == ["hand", "hand"]
