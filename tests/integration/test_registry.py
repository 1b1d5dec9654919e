import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import mlflow
import pandas as pd
import pytest

import spanflow
from spanflow.tasks.registry import tracking
from tests.support.data import ENOUGH_FOR_INT8, UNTRAINED, colours, write_lines
from tests.support.servers import Service, free_port, until

ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


def test_a_versions_run_holds_its_settings_scores_curves_and_files(pipeline, home):
    result = pipeline()
    with tracking.connected() as client:
        run = client.get_run(client.get_model_version_by_alias("spanflow", "champion").run_id)
        losses = client.get_metric_history(run.info.run_id, "loss")
        files = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert (run.data.params["train.learning_rate"], run.data.params["preset"]) == ("0.03", "affinity")
    assert (run.data.metrics["f1"], run.data.metrics["test_questions"]) == (result["f1"], result["total"])
    assert {"start_loss", "end_loss", "gradient_norm", "tokens_per_second", "validation_f1"} < set(run.data.metrics)
    assert sorted(metric.step for metric in losses) == list(range(1, 41)) and run.info.status == "FINISHED"
    assert {"model", "test", "histograms.png", "report.html", "results.parquet"} < files
    assert {each.dataset.name for each in run.inputs.dataset_inputs} == {"train", "validation", "test"}
    assert not [path for path in home.glob("registry/artifacts/**/*") if path.suffix in (".pkl", ".pt", ".bin")]


def model_folder(version):
    with tracking.connected() as client:
        return client.get_model_version_download_uri("spanflow", str(version)).removeprefix("file://")


def test_two_versions_in_one_process_answer_as_they_do_alone_whatever_the_input(pipeline):
    pipeline(UNTRAINED), pipeline()
    models = {version: mlflow.pyfunc.load_model(model_folder(version)) for version in (1, 2)}
    alone = {version: vars(spanflow.load(version).answer(**ASKED)) for version in models}
    assert alone[1] != alone[2] and alone[2]["answer"] == "blue"
    for version, model in models.items():
        for given in (ASKED, [ASKED], pd.DataFrame([ASKED | {"id": 7}])):
            assert model.predict(given).to_dict("records") == [alone[version]]


def test_the_reader_ask_predict_and_the_pyfunc_agree_on_the_top_answers_from_many_passages(pipeline, cli, tmp_path):
    pipeline()
    question, passages = ASKED["question"], ["ball dern fist.", ASKED["context"], "kund last"]
    answers = [vars(each) for each in spanflow.load().top(question, passages, 3)]
    expected = answers[0] | {"answers": answers}
    assert (expected["answer"], expected["passage"], len(answers)) == ("blue", 1, 3)

    contexts = [f"--context={each}" for each in passages]
    assert cli("ask", "champion", "--question", question, *contexts, "--top-k", 3, "--json") == expected
    data = write_lines(tmp_path / "asked.jsonl", [{"question": question, "contexts": passages}])
    cli("predict", "champion", "--data", data, "--top-k", 3, "--out", tmp_path / "out.jsonl")
    assert expected.items() < json.loads((tmp_path / "out.jsonl").read_text()).items()
    model = mlflow.pyfunc.load_model(model_folder(1))
    assert model.predict([{"question": question, "contexts": passages}], {"top_k": 3}).to_dict("records") == [expected]


def test_a_version_runs_its_own_code_whatever_spanflow_the_process_has(pipeline, monkeypatch):
    pipeline()
    monkeypatch.delattr(spanflow.Reader, "top_many")  # as in an older release
    assert mlflow.pyfunc.load_model(model_folder(1)).predict(ASKED)["answer"][0] == "blue"
    assert sys.modules["spanflow"] is spanflow


def test_serve_follows_a_promotion_and_a_rollback_and_outlasts_a_lost_alias(pipeline, cli, tmp_path):
    pipeline(UNTRAINED)
    port = free_port()
    url, command = (
        f"http://127.0.0.1:{port}",
        [sys.executable, "-m", "spanflow", "serve", "--port", port, "--every", 0.2],
    )

    def post(*records, **more):
        return httpx.post(f"{url}/invocations", json={"dataframe_records": records, **more}, timeout=60)

    def serves(version):
        until(lambda: post(ASKED).raise_for_status() and httpx.get(f"{url}/model").json()["version"] == version)
        return post(ASKED).json()["predictions"] == [pytest.approx(vars(spanflow.load(version).answer(**ASKED)))]

    with Service(command, tmp_path / "serve", health=f"{url}/ping") as server:
        assert serves(1) and pipeline()["promoted"] and serves(2)
        many = {"question": ASKED["question"], "contexts": ["ball dern.", ASKED["context"]]}
        both = post(ASKED | {"contexts": []}, many, params={"top_k": 2}).json()["predictions"]
        assert [(each["answer"], each["passage"], len(each["answers"])) for each in both] == [
            ("blue", n, 2) for n in (0, 1)
        ]
        assert post(ASKED, many).status_code == 200
        assert post({"question": "Who?"}).status_code == post(ASKED, params={"top_k": 0}).status_code == 400
        assert cli("rollback") and serves(1)
        with tracking.connected() as client:
            client.delete_registered_model_alias("spanflow", "champion")
        until(lambda: "Still serving spanflow v1" in server.log)
        assert serves(1)


def test_a_workspace_that_is_moved_and_linked_carries_on(pipeline, home, tmp_path, monkeypatch):
    pipeline(UNTRAINED)
    home.symlink_to(home.rename(tmp_path / "moved"))
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "moved"))
    assert "it beats version 1" in pipeline()["reason"]


def test_mlflow_serves_the_champion(pipeline, tmp_path):
    pipeline()
    port, programs = free_port(), Path(sys.executable).parent
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "-m",
        "models:/spanflow@champion",
        "--env-manager",
        "local",
        "-p",
        port,
    ]
    env = {"MLFLOW_TRACKING_URI": tracking.embedded_uri(), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with Service(command, tmp_path / "serve", env, f"http://127.0.0.1:{port}/ping"):
        good, bad = (
            httpx.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [record]}, timeout=60)
            for record in (ASKED, ASKED | {"question": ""})
        )
    assert good.json()["predictions"] == [pytest.approx(vars(spanflow.load().answer(**ASKED)))]
    assert bad.status_code == 400 and "Question 1 is empty" in bad.text


@pytest.mark.parametrize("engine", ["torch", "onnxruntime"])
def test_a_version_loads_with_nothing_but_its_own_code_and_requirements(pipeline, tmp_path, engine):
    """The environment is made of links to just the installed packages that its requirements lead to."""
    from importlib.metadata import distribution

    from packaging.requirements import Requirement

    if engine == "torch":
        pipeline()
    else:
        result = pipeline(model="tiny", data=colours(tmp_path / "more.json", 400), settings=ENOUGH_FOR_INT8)
        assert result["f1"] == 100 and spanflow.load().model.describe()[0] == "cpu, int8"
    folder, packages = Path(model_folder(1)), tmp_path / "packages"
    packages.mkdir()
    linked = set()
    waiting, done = [Requirement(line) for line in (folder / "requirements.txt").read_text().splitlines()], set()
    assert "+" not in str(waiting)
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, frozenset(wanted.extras))) not in done:
            done.add(key)
            installed = distribution(wanted.name)
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__", *linked}:
                linked.add(top)
                (packages / top).symlink_to(installed.locate_file(top))
            needs = map(Requirement, installed.requires or ())
            waiting += [
                n for n in needs if not n.marker or any(n.marker.evaluate({"extra": e}) for e in ("", *wanted.extras))
            ]
    assert not {"spanflow", "prefect", "polars"} & linked and {"torch", "onnxruntime"} & linked == {engine}
    code = f"import mlflow; print(mlflow.pyfunc.load_model({str(folder)!r}).predict({ASKED})['answer'][0])"
    env = os.environ | {"PYTHONPATH": str(packages)}
    done = subprocess.run([sys.executable, "-S", "-c", code], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "blue\n", done.stderr
