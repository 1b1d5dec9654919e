"""An MLflow server that goes down, refuses a write, or is written to by two hosts at once."""

import json
import re
import threading

import pytest
from mlflow import MlflowClient

from spanflow import SpanflowError
from spanflow.tasks.registry import champion, tracking
from spanflow.tasks.registry.versions import get_aliases
from tests.support.data import UNTRAINED
from tests.support.runs import TRAINED
from tests.support.servers import Proxy, serving

FIRST_REQUEST_OF = {
    "training": "runs/create",
    "logging": "PUT .*mlflow-artifacts",
    "registering": "model-versions/create",
    "deciding": "log-parameter",
    "promoting": "registered-models/alias.*champion",
}


@pytest.fixture
def name(request, mlflow_server, tmp_path):
    """A new model name. Its files go straight to disk, as uploading them one by one takes longer than training."""
    name = re.sub(r"\W", "_", request.node.name)
    MlflowClient(mlflow_server).create_experiment(name, (tmp_path / "artifacts").as_uri())
    return name


@pytest.mark.parametrize("moment", FIRST_REQUEST_OF)
def test_mlflow_goes_down_while(pipeline, mlflow_server, monkeypatch, name, moment):
    if moment == "logging":
        name = "uploaded"  # by MLflow's default, through its server
    pipeline.seed(UNTRAINED)  # for its cache
    proxy = Proxy(mlflow_server)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with serving(proxy) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        pipeline(UNTRAINED, name=name)
        proxy.fails_from = FIRST_REQUEST_OF[moment]
        with pytest.raises(SpanflowError, match="cannot be reached"):
            pipeline(name=name)
        proxy.recover()
        result = pipeline(name=name)
        overview = champion.overview(name)
        with tracking.connect() as client:
            assert len(client.get_metric_history(result["run_id"], "loss")) == 40
    assert result["stages"]["train"] == "cached" and overview["champion"] == len(overview["versions"]) == 2
    assert [(entry["version"], entry["outcome"]) for entry in overview["history"]] == [(1, "promoted"), (2, "promoted")]


def test_a_short_outage_is_waited_out(pipeline, mlflow_server, name):
    pipeline.seed(TRAINED)
    forward = Proxy(mlflow_server)
    refused = []

    def refuse_once(method, path, *rest):
        if path.endswith("model-versions/create") and not refused:
            refused.append(path)
            return 503, b""
        return forward(method, path, *rest)

    with serving(refuse_once) as url:
        env = {"MLFLOW_TRACKING_URI": url, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "SPANFLOW_RETRY_SECONDS": "[0.1]"}
        assert pipeline.spawn(env=env, name=name).result()["promoted"] and refused


def test_a_run_that_loses_the_race_to_make_an_alias_carries_on(pipeline, mlflow_server, monkeypatch, name):
    pipeline.seed(TRAINED)
    forward = Proxy(mlflow_server)
    refusal = {"error_code": "BAD_REQUEST", "message": "(psycopg2.errors.UniqueViolation) duplicate key value"}
    refusals = [(400, json.dumps(refusal).encode())]

    def refuse_once(method, path, headers, body):
        reply = forward(method, path, headers, body)
        if refusals and method == "POST" and path.endswith("/alias"):
            return refusals.pop()
        return reply

    with serving(refuse_once) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert pipeline(name=name)["promoted"] and not refusals


def test_two_hosts_that_finish_together_do_not_both_replace_the_champion(
    pipeline, mlflow_server, tmp_path, monkeypatch, name
):
    """Both have judged against version 1 before either may write."""
    pipeline.seed(UNTRAINED)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    pipeline(UNTRAINED, name=name)
    forward = Proxy(mlflow_server)
    both = threading.Barrier(2)

    def hold_the_second_entry(method, path, headers, body):
        if path.endswith("log-parameter") and b"000002" in body:
            both.wait(120)
        return forward(method, path, headers, body)

    with serving(hold_the_second_entry) as url:
        hosts = [{"SPANFLOW_HOME": str(tmp_path / host), "MLFLOW_TRACKING_URI": url} for host in "ab"]
        runs = [pipeline.spawn({"train.seed": seed}, env=host, name=name) for seed, host in enumerate(hosts)]
        loser, winner = sorted((run.result() for run in runs), key=lambda result: result["promoted"])
    assert (loser["promoted"], winner["promoted"]) == (False, True)
    assert loser["champion"] == winner["version"] == get_aliases(name)["champion"]
