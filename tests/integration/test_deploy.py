"""`spanflow deploy`, on a server that has no workers."""

from pathlib import Path

import pytest

from tests.support.runs import api, program
from tests.support.servers import HTTP


@pytest.fixture(autouse=True)
def server(prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)


def test_prefect_deploy_all_makes_what_spanflow_deploy_makes_and_keeps_the_schedule(cli, prefect_api, tmp_path):
    def deployed():
        fields = (
            "entrypoint",
            "work_pool_name",
            "job_variables",
            "tags",
            "concurrency_options",
            "parameters",
            "paused",
        )
        return {
            (deployment["flow_id"], deployment["name"]): [
                *map(deployment.get, fields),
                deployment["parameter_openapi_schema"]["properties"],
                [(schedule["schedule"], schedule["active"]) for schedule in deployment["schedules"]],
            ]
            for deployment in api(prefect_api, "deployments/filter")
        }

    names = [
        "retrain/default",
        "retrain/scheduled",
        "train/gpu",
        "answer/gpu",
        "compare/default",
        "predict/default",
        "extract/default",
        "suggest/default",
        "sweep/default",
        "ensemble/default",
    ]
    assert [cli("deploy", "--json")["deployments"] for _ in range(2)] == [names] * 2
    (ends_dead_runs,) = api(prefect_api, "automations/filter")
    for deployment in api(prefect_api, "deployments/filter"):  # a live run may miss a heartbeat or two
        heartbeat_seconds = int(deployment["job_variables"]["env"]["PREFECT_FLOWS_HEARTBEAT_FREQUENCY"])
        assert ends_dead_runs["trigger"]["within"] >= 3 * heartbeat_seconds
    (tmp_path / "c.yaml").write_text("data: sample\nmodel: tiny")
    assert cli("deploy", "--config", tmp_path / "c.yaml", "--cron", "0 5 1 1 *", "--json")["schedule"]["active"]
    ours = deployed()
    done = program("prefect", "--no-prompt", "deploy", "--all", cwd=Path(__file__).parents[2])
    assert done.returncode == 0 and done.stdout.count("successfully created") == len(names), done.stdout
    theirs = deployed()
    scheduled = HTTP.get(f"{prefect_api}/deployments/name/retrain/scheduled").json()
    HTTP.delete(f"{prefect_api}/deployments/{scheduled['id']}")  # other tests share this server
    assert theirs == ours and scheduled["parameters"]["config"]["model"] == "tiny"


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("data: sample", ["--cron", "weekly"], "cron"),
        ("data: sample", ["--timezone", "Mars/Olympus"], "Mars/Olympus"),
        ("data: http://127.0.0.1/a.json?X-Amz-Signature=abc", [], "could hold a credential"),
        (None, ["--cron", "0 3 * * *"], "nothing to retrain yet"),
    ],
)
def test_a_schedule_that_could_not_work_is_refused(cli, tmp_path, config, options, message):
    if config:
        (tmp_path / "c.yaml").write_text(config)
        options = [*options, "--config", tmp_path / "c.yaml"]
    assert message in cli("deploy", *options, fails=True)


def test_deploying_again_keeps_what_an_operator_has_changed(cli, prefect_api):
    cli("deploy")
    url = f"{prefect_api}/deployments/" + HTTP.get(f"{prefect_api}/deployments/name/predict/default").json()["id"]
    edits = {"parameters": {"top_k": 3}, "tags": ["spanflow", "team"], "job_variables": {"env": {"REGION": "north"}}}
    moved = {"work_pool_name": "gpu", "work_queue_name": "urgent"}
    HTTP.patch(url, json=edits | moved | {"concurrency_limit": 2}).raise_for_status()
    cli("deploy")
    found = HTTP.get(url).json()
    HTTP.delete(url)
    assert (found["parameters"], found["tags"]) == (edits["parameters"], edits["tags"])
    assert {field: found[field] for field in moved} == moved
    assert found["job_variables"]["env"].keys() > {"REGION"} and found["global_concurrency_limit"]["limit"] == 2
