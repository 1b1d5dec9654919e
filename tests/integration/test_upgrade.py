"""A whole workspace that release 0.3.0 wrote goes on working. workspaces/write.py says what is in it."""

import json

import mlflow
import pytest

import spanflow
from spanflow.tasks.registry import tracking
from tests.support.deployments import LocalStack
from tests.support.servers import until
from tests.support.workspaces import unpack_release


@pytest.fixture(autouse=True)
def expected(tmp_path, home):
    """Unpack the workspace as the test's own, and give what 0.3.0 printed of it."""
    unpack_release("0.3.0", tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_agrees(found, expected):
    """Later releases may add keys, and another CPU may round otherwise."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_agrees(found[key], value)
    elif isinstance(expected, list):
        for found_item, expected_item in zip(found, expected, strict=True):
            assert_agrees(found_item, expected_item)
    else:
        assert found == pytest.approx(expected, abs=1e-4)


def decisions(cli):
    return [(entry["version"], entry["outcome"]) for entry in cli("versions", "--json")["history"]]


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_version_answers_and_scores_as_before_even_with_an_empty_cache(expected, cli, tmp_path, version):
    before = expected["versions"][version]
    del before["scores"]["questions_per_second"]
    cli("cache", "--max-size", 0)
    answer = cli("ask", version, "--question", expected["question"], "--context", expected["passage"], "--json")
    assert_agrees(answer, before["answer"])
    assert_agrees(cli("evaluate", version, "--data", tmp_path / "labels.json", "--json"), before["scores"])

    with tracking.connect() as client:
        pyfunc = mlflow.pyfunc.load_model(client.get_model_version_download_uri("spanflow", version))
    (row,) = pyfunc.predict({"question": expected["question"], "context": expected["passage"]}).to_dict("records")
    assert_agrees(row, before["answer"])


def test_its_cache_can_be_pruned_and_leaves_no_files(cli, home):
    entries = cli("cache", "--json")["entries"]
    assert {"download", "ingest", "tokenize", "filter", "train", "evaluate"} <= {entry["stage"] for entry in entries}
    pruned = cli("cache", "--max-size", 0, "--json")
    assert len(pruned["removed"]) == len(entries) and pruned["entries"] == []
    assert [path for path in home.glob("cache/*/*") if path.parent.name != "locks"] == []


def test_its_history_and_hold_stand_and_it_takes_a_new_version(expected, cli, tmp_path, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    assert_agrees(cli("versions", "--json"), expected["registry"])
    earlier = [(1, "promoted"), (2, "promoted"), (1, "rolled back"), (3, "held")]
    assert decisions(cli) == earlier

    held = spanflow.train(config=tmp_path / "retrain.yaml")
    assert (held["version"], held["champion"]) == (4, 1) and "a rollback holds promotion" in held["reason"]
    assert cli("promote", 1, "--json")["hold"] is None
    assert "it beats version 1" in spanflow.train(config=tmp_path / "retrain.yaml")["reason"]
    assert decisions(cli) == [*earlier, (4, "held"), (1, "promoted"), (4, "promoted")]
    assert cli("compare", 2, 4, "--json")["verdict"] == "tie"


def test_its_schedule_runs(cli, tmp_path):
    with LocalStack(tmp_path) as stack:
        run = until(lambda: stack.prefect.scheduled_runs("PENDING", "RUNNING"), every=1)[0]
        cli("deploy", "--cron", "0 4 1 1 *")  # one firing is enough
        stack.prefect.assert_completes(run["id"])
        newest = cli("versions", "--json")["versions"][-1]
        assert (newest["version"], newest["preset"], newest["f1"]) == (4, "affinity", 100)
        assert decisions(cli)[-1] == (4, "held")
