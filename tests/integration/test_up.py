"""A laptop: `spanflow up`, and all that a user then types."""

import json
import os
import signal
import socket
import sys
from itertools import pairwise
from pathlib import Path

import httpx
import psutil
import pytest

import spanflow
from tests.support.data import UNTRAINED, colours
from tests.support.runs import Pipeline, api, program, ran
from tests.support.servers import Service, free_port, until


def test_a_taken_port_is_refused(cli, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in cli("up", "--prefect-port", free_port(), "--mlflow-port", port, fails=True)
    assert not home.exists()


class Laptop(Service):
    def __init__(self, folder):
        prefect, mlflow = free_port(), free_port()
        self.home, self.api, self.mlflow = (
            folder / "home",
            f"http://127.0.0.1:{prefect}/api",
            f"http://127.0.0.1:{mlflow}",
        )
        command = [sys.executable, "-m", "spanflow", "up", "--prefect-port", prefect, "--mlflow-port", mlflow]
        super().__init__(
            command, folder, {"SPANFLOW_HOME": self.home, "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": 3}
        )

    def __enter__(self):
        self.start()
        until(lambda: "Ctrl-C stops" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def versions(self, name):
        return json.loads(program("spanflow", "versions", "--name", name, "--json").stdout)


@pytest.fixture(scope="module")
def laptop(tmp_path_factory, quick):
    """Its workspace has one version from before the stack was first up."""
    stack = Laptop(tmp_path_factory.mktemp("laptop"))
    stack.pipeline = Pipeline(colours(stack.folder / "labels.json"), quick)
    stack.pipeline.spawn(UNTRAINED, env={"SPANFLOW_HOME": str(stack.home)}, name="before").result()
    with stack:
        yield stack


@pytest.fixture(autouse=True)
def home(request, home, monkeypatch):
    if "laptop" not in request.fixturenames:
        return home
    monkeypatch.setenv("SPANFLOW_HOME", str(request.getfixturevalue("laptop").home))
    return request.getfixturevalue("laptop").home


def deployment_run(laptop, deployment, *parameters):
    arguments = [part for each in parameters for part in ("--param", each)]
    done = program(
        "prefect", "deployment", "run", deployment, *arguments, "--watch", env={"PREFECT_API_URL": laptop.api}
    )
    assert done.returncode == 0, done.stdout + (laptop.home / "logs/cpu-worker.log").read_text()[-4000:]


def test_the_documented_command_trains_on_the_gpu_pool_and_registers(laptop, cli):
    assert f"export PREFECT_API_URL={laptop.api}" in laptop.log and laptop.mlflow in laptop.log
    assert "training runs on the CPU" in laptop.log or "Training runs on" in laptop.log
    deployment_run(laptop, "retrain/default", "model=tiny", "data=sample", "settings=train.max_steps=5")
    (child,) = api(laptop.api, "flow_runs/filter", work_pools={"name": {"any_": ["gpu"]}})
    (version,) = cli("versions", "--json")["versions"]
    assert (child["state_name"], version["preset"], version["aliases"]) == (
        "Completed",
        "tiny",
        ["challenger", "champion"],
    )


def test_commands_and_the_stack_see_one_registry_and_compare_is_a_deployment(laptop, browser):
    result = laptop.pipeline(name="before")
    assert (result["version"], result["promoted"]) == (2, True)
    deployment_run(laptop, "compare/default", "a=1", "b=2", "name=before")
    assert "**better**" in api(laptop.api, "artifacts/filter", artifacts={"key": {"any_": ["comparison"]}})[0]["data"]
    with browser() as page:
        page.goto(f'{laptop.mlflow}/#/compare-model-versions?name="before"&runs={compared_runs(laptop)}')
        for text in ("train.learning_rate", "exact_match"):
            page.get_by_text(text).first.wait_for(state="attached", timeout=90_000)


def test_a_deployment_goes_on_from_the_champion_and_another_predicts_with_it(laptop, cli, quick, tmp_path):
    laptop.pipeline(UNTRAINED, name="adapted")
    data, out = f"data={laptop.pipeline.data}", tmp_path / "answers.json"
    deployment_run(laptop, "retrain/default", data, "name=adapted", "start_from=1", f"settings={json.dumps(quick)}")
    deployment_run(laptop, "predict/default", data, "name=adapted", f"out={out}")
    assert cli("versions", "--name", "adapted", "--json")["champion"] == 2
    assert cli("score", laptop.pipeline.data, out, "--json")["f1"] == 100


def test_a_sweep_and_an_ensemble_are_deployments_and_a_round_is_sent_to_the_pool_at_once(laptop, cli, quick):
    data, search = f"data={laptop.pipeline.data}", "search=train.learning_rate=1e-7,0.03"
    deployment_run(
        laptop, "sweep/default", data, "name=swept", "model=affinity", search, f"settings={json.dumps(quick)}"
    )
    second, first = api(laptop.api, "flow_runs/filter", work_pools={"name": {"any_": ["gpu"]}}, sort="START_TIME_DESC")[
        :2
    ]
    assert max(first["created"], second["created"]) < first["end_time"]
    laptop.pipeline({"train.seed": 1}, name="swept")
    deployment_run(laptop, "ensemble/default", data, "name=swept", "members=[1, 2]")
    versions = cli("versions", "--name", "swept", "--json")["versions"]
    assert [(each["preset"], each["f1"]) for each in versions] == [("affinity", 100)] * 2 + [("ensemble", 100)]


def compared_runs(laptop):
    return json.dumps({each["version"]: each["run_id"] for each in laptop.versions("before")["versions"]})


def test_a_schedule_fires_again_and_retrains_only_once_the_data_has_grown(laptop, cli, quick, tmp_path):
    def scheduled(*states):
        wanted = {"deployments": {"name": {"any_": ["scheduled"]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
        return api(laptop.api, "flow_runs/filter", **wanted, sort="START_TIME_ASC")

    def versions():
        return cli("versions", "--name", "weekly", "--json")["versions"]

    assert not scheduled("SCHEDULED") and "is paused" in laptop.log
    colours(tmp_path / "labels.json")
    (tmp_path / "weekly.yaml").write_text(
        json.dumps({"data": "labels.json", "model": "affinity", "name": "weekly", **quick})
    )
    assert cli("deploy", "--config", tmp_path / "weekly.yaml", "--cron", "* * * * * */15", "--json")["schedule"][
        "active"
    ]

    until(lambda: len(scheduled("COMPLETED")) >= 2)
    assert len(versions()) == 1
    colours(tmp_path / "grown.json", 150)
    (tmp_path / "grown.json").replace(tmp_path / "labels.json")
    until(lambda: len(cli("versions", "--name", "weekly", "--json")["history"]) == 2)
    cli("deploy", "--cron", "0 4 1 1 *", "--timezone", "Europe/Paris")
    until(lambda: not scheduled("RUNNING", "PENDING"))
    first, second = versions()
    assert first["train_questions"] < second["train_questions"]
    runs = scheduled("COMPLETED")
    assert all(earlier["end_time"] <= later["start_time"] for earlier, later in pairwise(runs))
    assert scheduled("CANCELLED"), "a firing during a run should have been dropped, not queued"


def test_ctrl_c_stops_everything_and_a_restart_keeps_the_schedule(laptop, cli, tmp_path):
    (tmp_path / "c.yaml").write_text("data: sample\nname: kept")
    cli("deploy", "--config", tmp_path / "c.yaml", "--cron", "0 5 1 1 *")
    endless = laptop.pipeline.arguments(
        {"train.max_steps": 10**6, "train.epochs": None, "train.patience": None}, name="long"
    )
    default = httpx.get(f"{laptop.api}/deployments/name/retrain/default").json()["id"]
    run = api(laptop.api, f"deployments/{default}/create_flow_run", parameters=endless)["id"]
    until(lambda: list(laptop.home.glob("cache/checkpoint/*/checkpoint.pt")))
    started = psutil.Process(laptop.process.pid).children(recursive=True)
    os.kill(laptop.process.pid, signal.SIGINT)
    assert laptop.process.wait(120) == 0 and len(started) >= 4
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert ran(laptop.pipeline.spawn(UNTRAINED, name="before").result()) == []

    Path(laptop.folder / "output.log").unlink()
    laptop.__enter__()
    deployment = httpx.get(f"{laptop.api}/deployments/name/retrain/scheduled").json()
    assert deployment["parameters"] == {"config": {"data": ["sample"], "name": "kept"}}
    assert [(each["schedule"]["cron"], each["active"]) for each in deployment["schedules"]] == [("0 5 1 1 *", True)]
    assert httpx.get(f"{laptop.api}/flow_runs/{run}").json()["state_type"] == "CANCELLED"
    assert spanflow.load("champion", "before").answer("Which colour?", "red").answer == "red"
