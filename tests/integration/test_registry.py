"""What a registered version holds, and the ways to load and serve it."""

import json
import logging
import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from packaging.requirements import Requirement

import spanflow
from spanflow.qa_model.inference.answer import as_record
from spanflow.tasks.registry import tracking
from tests.support.data import ENOUGH_FOR_INT8, UNTRAINED, colours, write_lines
from tests.support.runs import TRAINED
from tests.support.servers import HTTP, Service, free_port, until

ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


def test_a_versions_run_holds_its_settings_scores_curves_and_files(pipeline, home):
    result = pipeline()
    with tracking.connect() as client:
        run = client.get_run(client.get_model_version_by_alias("spanflow", "champion").run_id)
        losses = client.get_metric_history(run.info.run_id, "loss")
        files = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert (run.data.params["train.learning_rate"], run.data.params["preset"]) == ("0.03", "affinity")
    assert (run.data.metrics["f1"], run.data.metrics["test_questions"]) == (result["f1"], result["total"])
    assert {"start_loss", "end_loss", "gradient_norm", "tokens_per_second", "validation_f1"} < set(run.data.metrics)
    assert sorted(metric.step for metric in losses) == list(range(1, 41)) and run.info.status == "FINISHED"
    assert {"test", "histograms.png", "report.html", "gate.html", "results.parquet"} < files
    assert {used.dataset.name for used in run.inputs.dataset_inputs} == {"train", "validation", "test"}
    assert not [path for path in home.glob("registry/artifacts/**/*") if path.suffix in (".pkl", ".pt", ".bin")]


def test_python_callers_see_the_stages_and_get_their_logging_back(pipeline, capsys):
    logger = logging.getLogger("spanflow")
    pipeline.seed(TRAINED)
    pipeline(name="again")
    assert "register: again v1." in capsys.readouterr().err
    assert logger.propagate and not logger.handlers


def model_folder(version):
    with tracking.connect() as client:
        return client.get_model_version_download_uri("spanflow", str(version)).removeprefix("file://")


def test_two_versions_in_one_process_answer_as_they_do_alone_whatever_the_input(pipeline):
    pipeline.seed(UNTRAINED, TRAINED)
    models = {version: mlflow.pyfunc.load_model(model_folder(version)) for version in (1, 2)}
    alone = {version: as_record([spanflow.load(version).answer(**ASKED)], 1) for version in models}
    assert alone[1] != alone[2] and alone[2]["answer"] == "blue"
    for version, model in models.items():
        for given in (ASKED, [ASKED], pd.DataFrame([ASKED | {"id": 7}])):
            assert model.predict(given).to_dict("records") == [alone[version]]


def test_the_reader_ask_predict_and_the_pyfunc_agree_on_the_top_answers_from_many_passages(pipeline, cli, tmp_path):
    pipeline.seed(TRAINED)
    question, passages = ASKED["question"], ["ball dern fist.", ASKED["context"], "kund last"]
    answers = [as_record([answer], 1) for answer in spanflow.load().top(question, passages, 3)]
    expected = answers[0] | {"answers": answers}
    assert (expected["answer"], expected["passage"], len(answers)) == ("blue", 1, 3)

    contexts = [f"--context={passage}" for passage in passages]
    assert cli("ask", "champion", "--question", question, *contexts, "--top-k", 3, "--json") == expected
    data = write_lines(tmp_path / "asked.jsonl", [{"question": question, "contexts": passages}])
    cli("predict", "champion", "--data", data, "--top-k", 3, "--out", tmp_path / "out.jsonl")
    assert expected.items() < json.loads((tmp_path / "out.jsonl").read_text()).items()
    model = mlflow.pyfunc.load_model(model_folder(1))
    assert model.predict([{"question": question, "contexts": passages}], {"top_k": 3}).to_dict("records") == [expected]


def test_a_version_runs_its_own_code_whatever_spanflow_the_process_has(pipeline, monkeypatch):
    pipeline.seed(TRAINED)
    monkeypatch.delattr(spanflow.Reader, "top_many")  # as in an older release
    assert mlflow.pyfunc.load_model(model_folder(1)).predict(ASKED)["answer"][0] == "blue"
    assert sys.modules["spanflow"] is spanflow


def test_serve_follows_a_promotion_and_a_rollback_and_outlasts_a_lost_alias(pipeline, cli, tmp_path):
    pipeline.seed(UNTRAINED)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "spanflow", "serve", "--port", port, "--every", 0.2]

    def post(*records, **more):
        return HTTP.post(f"{url}/invocations", json={"dataframe_records": records, **more})

    def serves(version):
        until(lambda: post(ASKED).raise_for_status() and HTTP.get(f"{url}/model").json()["version"] == version)
        return post(ASKED).json()["predictions"] == [
            pytest.approx(as_record([spanflow.load(version).answer(**ASKED)], 1))
        ]

    with Service(command, tmp_path / "serve", health=f"{url}/ping") as server:
        assert serves(1) and pipeline()["promoted"] and serves(2)
        many = {"question": ASKED["question"], "contexts": ["ball dern.", ASKED["context"]]}
        both = post(ASKED | {"contexts": []}, many, params={"top_k": 2}).json()["predictions"]
        assert [(row["answer"], row["passage"], len(row["answers"])) for row in both] == [
            ("blue", n, 2) for n in (0, 1)
        ]
        assert post(ASKED, many).status_code == 200
        assert post({"question": "Who?"}).status_code == post(ASKED, params={"top_k": 0}).status_code == 400
        assert cli("rollback") and serves(1)
        with tracking.connect() as client:
            client.delete_registered_model_alias("spanflow", "champion")
        until(lambda: "Still serving spanflow v1" in server.log)
        assert serves(1)


def test_a_workspace_that_is_moved_and_linked_carries_on(pipeline, home, tmp_path, monkeypatch):
    pipeline.seed(UNTRAINED)
    home.symlink_to(home.rename(tmp_path / "moved"))
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "moved"))
    assert "it beats version 1" in pipeline()["reason"]


def test_mlflow_serves_the_champion(pipeline, tmp_path):
    pipeline.seed(TRAINED)
    port = free_port()
    programs = Path(sys.executable).parent
    options = ["--model-uri", "models:/spanflow@champion", "--env-manager", "local", "--port", port]
    command = [programs / "mlflow", "models", "serve", *options]
    env = {"MLFLOW_TRACKING_URI": tracking.embedded_uri(), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with Service(command, tmp_path / "serve", env, f"http://127.0.0.1:{port}/ping"):
        good, bad = (
            HTTP.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": [record]})
            for record in (ASKED, ASKED | {"question": ""})
        )
    assert good.json()["predictions"] == [pytest.approx(as_record([spanflow.load().answer(**ASKED)], 1))]
    assert bad.status_code == 400 and "the question is empty" in bad.text


def link_installed_packages(requirements, folder):
    """Link into `folder` the packages that the requirements lead to, and return their top-level names."""
    folder.mkdir()
    linked = set()
    visited = set()
    waiting = [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        key = (wanted.name, frozenset(wanted.extras))
        if key in visited:
            continue
        visited.add(key)
        installed = distribution(wanted.name)
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__", *linked}:
            linked.add(name)
            (folder / name).symlink_to(installed.locate_file(name))
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(needed)
    return linked


@pytest.mark.parametrize("engine", ["torch", "onnxruntime"])
def test_a_version_loads_with_nothing_but_its_own_code_and_requirements(pipeline, tmp_path, engine):
    """The environment is made of links to just the installed packages that its requirements lead to."""
    if engine == "torch":
        pipeline.seed(TRAINED)
    else:
        result = pipeline(model="tiny", data=colours(tmp_path / "more.json", 400), settings=ENOUGH_FOR_INT8)
        assert result["f1"] == 100 and spanflow.load().model.describe()[0] == "cpu, int8"
    folder = Path(model_folder(1))
    requirements = (folder / "requirements.txt").read_text()
    assert "+" not in requirements
    packages = tmp_path / "packages"
    linked = link_installed_packages(requirements.splitlines(), packages)
    assert not {"spanflow", "prefect", "polars"} & linked and {"torch", "onnxruntime"} & linked == {engine}
    code = f"import mlflow; print(mlflow.pyfunc.load_model({str(folder)!r}).predict({ASKED})['answer'][0])"
    env = os.environ | {"PYTHONPATH": str(packages)}
    done = subprocess.run([sys.executable, "-S", "-c", code], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "blue\n", done.stderr
