"""`spanflow up`, and all that a user then types. The tests share one stack, and run in order."""

import json
import os
import signal
from itertools import pairwise

import psutil
import pytest

import spanflow
from spanflow.tasks.registry.versions import get_version
from tests.support.data import UNTRAINED, colours
from tests.support.deployments import LocalStack
from tests.support.runs import Pipeline, program, ran
from tests.support.servers import HTTP, until


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory, quick):
    """Unlike the usual one, it is not told where Prefect is, and has to find the stack."""
    return Pipeline(colours(tmp_path_factory.mktemp("labels") / "labels.json"), quick)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, pipeline):
    """Its workspace has one version from before the stack was first up."""
    stack = LocalStack(tmp_path_factory.mktemp("stack"))
    pipeline.spawn(UNTRAINED, env={"SPANFLOW_HOME": str(stack.home)}, name="before").result()
    with stack:
        yield stack


@pytest.fixture
def prefect(stack):
    return stack.prefect


@pytest.fixture(autouse=True)
def home(stack, monkeypatch):
    monkeypatch.setenv("SPANFLOW_HOME", str(stack.home))
    return stack.home


def test_the_documented_command_trains_on_the_gpu_pool_and_registers(stack, prefect, cli):
    assert f"export PREFECT_API_URL={prefect.url}" in stack.log and stack.mlflow_url in stack.log
    assert "training runs on the CPU" in stack.log or "Training runs on" in stack.log
    command = "prefect deployment run retrain/default --param model=tiny --param data=sample --watch"
    done = program(*command.split(), "--param", "settings=train.max_steps=5", env={"PREFECT_API_URL": prefect.url})
    assert done.returncode == 0, done.stdout + prefect.logs()[-4000:]
    (child,) = prefect.gpu_runs()
    (version,) = cli("versions", "--json")["versions"]
    assert child["state_name"] == "Completed"
    assert (version["preset"], version["aliases"]) == ("tiny", ["challenger", "champion"])


def test_commands_and_the_stack_see_one_registry_and_compare_and_predict_are_deployments(
    pipeline, prefect, cli, tmp_path
):
    result = pipeline(name="before")
    assert (result["version"], result["promoted"]) == (2, True)
    out = tmp_path / "answers.json"
    comparing = prefect.start("compare/default", a=1, b=2, name="before")
    predicting = prefect.start("predict/default", data=pipeline.data, name="before", out=str(out))
    prefect.assert_completes(comparing)
    prefect.assert_completes(predicting)
    (comparison,) = prefect.post("artifacts/filter", artifacts={"key": {"any_": ["comparison"]}})
    assert "**better**" in comparison["data"]
    assert cli("score", pipeline.data, out, "--json")["f1"] == 100


def test_other_sites_and_other_host_names_are_refused_by_both_servers(stack, prefect):
    searches = {
        f"{prefect.url}/flows/filter": {},
        f"{stack.mlflow_url}/api/2.0/mlflow/experiments/search": {"max_results": 1},
    }
    for url, query in searches.items():
        assert HTTP.post(url, json=query).status_code == 200
        for headers in ({"Origin": "https://pages.example"}, {"Host": "pages.example"}, {"Host": "10.pages.example"}):
            assert HTTP.post(url, json=query, headers=headers).status_code == 403


def test_prefects_own_page_lists_the_deployments(prefect, browser):
    with browser() as page:
        page.goto(prefect.url.replace("/api", "/deployments"))
        page.get_by_text("ensemble").first.wait_for(state="attached", timeout=90_000)


def test_mlflows_own_page_compares_those_two_versions(stack, cli, browser):
    versions = cli("versions", "--name", "before", "--json")["versions"]
    runs = json.dumps({version["version"]: version["run_id"] for version in versions})
    with browser() as page:
        page.goto(f'{stack.mlflow_url}/#/compare-model-versions?name="before"&runs={runs}')
        for text in ("train.learning_rate", "exact_match"):
            page.get_by_text(text).first.wait_for(state="attached", timeout=90_000)


def test_a_sweep_and_an_ensemble_are_deployments_and_a_round_is_sent_to_the_pool_at_once(pipeline, prefect, cli):
    search = "train.learning_rate=1e-7,0.03"
    prefect.assert_completes(prefect.start("sweep/default", search=search, **pipeline.arguments(name="swept")))
    first, second = prefect.gpu_runs()[-2:]
    assert max(first["created"], second["created"]) < min(first["end_time"], second["end_time"])
    pipeline({"train.seed": 1}, name="swept")
    prefect.assert_completes(prefect.start("ensemble/default", members=[1, 2], data=pipeline.data, name="swept"))
    versions = cli("versions", "--name", "swept", "--json")["versions"]
    scores = [(version["preset"], version["f1"]) for version in versions]
    assert scores == [("affinity", 100), ("affinity", 100), ("ensemble", 100)]


def test_a_schedule_fires_again_and_retrains_only_once_the_data_has_grown(pipeline, stack, prefect, cli, tmp_path):
    def versions():
        return cli("versions", "--name", "weekly", "--json")["versions"]

    assert not prefect.scheduled_runs("SCHEDULED") and "is paused" in stack.log
    labels = colours(tmp_path / "labels.json")
    pipeline(UNTRAINED, data=labels, name="weekly")
    pipeline(data=labels, name="weekly", start_from=1)  # which is what the schedule will ask for
    config = {"data": "labels.json", "model": "affinity", "name": "weekly", "from": 1, **pipeline.settings}
    (tmp_path / "weekly.yaml").write_text(json.dumps(config))
    deployed = cli("deploy", "--config", tmp_path / "weekly.yaml", "--cron", "* * * * * */5", "--json")
    assert deployed["schedule"]["active"]

    until(lambda: prefect.scheduled_runs("COMPLETED"), every=0.5)
    assert len(versions()) == 2
    gpu_runs_before = len(prefect.gpu_runs())
    colours(tmp_path / "grown.json", 150)
    (tmp_path / "grown.json").replace(labels)
    until(lambda: prefect.gpu_runs()[gpu_runs_before:], every=1)
    until(lambda: prefect.scheduled_runs("CANCELLED"), every=1)  # a firing during a run is dropped, not queued
    cli("deploy", "--cron", "0 4 1 1 *", "--timezone", "Europe/Paris")
    until(lambda: not prefect.scheduled_runs("RUNNING", "PENDING"), every=1)

    _, before, after = versions()
    assert before["train_questions"] < after["train_questions"] and after["f1"] == 100
    assert get_version("weekly", 3).params()["from"] == "weekly v1"
    assert len(cli("versions", "--name", "weekly", "--json")["history"]) == 3
    runs = prefect.scheduled_runs("COMPLETED")
    assert len(runs) >= 2 and all(earlier["end_time"] <= later["start_time"] for earlier, later in pairwise(runs))


def test_ctrl_c_stops_everything_and_a_restart_keeps_the_schedule(pipeline, stack, prefect, cli, tmp_path):
    (tmp_path / "c.yaml").write_text("data: sample\nname: kept")
    cli("deploy", "--config", tmp_path / "c.yaml", "--cron", "0 5 1 1 *")
    endless = {"train.max_steps": 10**6, "train.epochs": None, "train.patience": None}
    run = prefect.start("retrain/default", **pipeline.arguments(endless, name="before", start_from=1))
    until(lambda: list(stack.home.glob("cache/checkpoint/*/checkpoint.pt")))
    children = psutil.Process(stack.process.pid).children(recursive=True)
    os.kill(stack.process.pid, signal.SIGINT)
    assert stack.process.wait(120) == 0 and len(children) >= 4
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    assert ran(pipeline.spawn(UNTRAINED, name="before").result()) == []

    stack.start()
    deployment = prefect.get("deployments/name/retrain/scheduled")
    (schedule,) = deployment["schedules"]
    assert deployment["parameters"] == {"config": {"data": ["sample"], "name": "kept"}}
    assert (schedule["schedule"]["cron"], schedule["active"]) == ("0 5 1 1 *", True)
    assert prefect.state(run)["type"] == "CANCELLED"
    assert spanflow.load("champion", "before").answer("Which colour?", "red").answer == "red"


def test_killing_up_ends_its_servers_and_workers(stack):
    children = psutil.Process(stack.process.pid).children(recursive=True)
    os.kill(stack.process.pid, signal.SIGKILL)
    assert len(children) >= 4
    _, alive = psutil.wait_procs(children, timeout=10)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
