from pathlib import Path

import httpx
import pytest

from tests.support.runs import api, program


@pytest.fixture(autouse=True)
def server(prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)


def test_prefect_deploy_all_makes_what_spanflow_deploy_makes(cli, prefect_api):
    def deployed():
        fields = (
            "entrypoint",
            "work_pool_name",
            "job_variables",
            "tags",
            "concurrency_options",
        )
        return {
            (each["flow_id"], each["name"]): [
                *map(each.get, fields),
                each["parameter_openapi_schema"]["properties"],
                [(s["schedule"], s["active"]) for s in each["schedules"]],
            ]
            for each in api(prefect_api, "deployments/filter")
        }

    names = [
        "retrain/default",
        "retrain/scheduled",
        "train/gpu",
        "answer/gpu",
        "compare/default",
        "predict/default",
        "sweep/default",
        "ensemble/default",
    ]
    assert [cli("deploy", "--json")["deployments"] for _ in range(2)] == [names] * 2
    assert len(api(prefect_api, "automations/filter")) == 1
    ours = deployed()
    done = program("prefect", "--no-prompt", "deploy", "--all", cwd=Path(__file__).parents[2])
    assert done.returncode == 0 and done.stdout.count("successfully created") == len(names), done.stdout
    assert deployed() == ours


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
    url = f"{prefect_api}/deployments/" + httpx.get(f"{prefect_api}/deployments/name/predict/default").json()["id"]
    edits = {"parameters": {"top_k": 3}, "tags": ["spanflow", "team"], "job_variables": {"env": {"REGION": "north"}}}
    httpx.patch(url, json=edits | {"concurrency_limit": 2}).raise_for_status()
    cli("deploy")
    found = httpx.get(url).json()
    httpx.delete(url)
    assert (found["parameters"], found["tags"]) == (edits["parameters"], edits["tags"])
    assert found["job_variables"]["env"].keys() > {"REGION"} and found["global_concurrency_limit"]["limit"] == 2
