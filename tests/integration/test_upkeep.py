"""A registry as people look after it: deleting runs, `mlflow gc`, pruning, and a disk that fills."""

import os
import subprocess
from contextlib import contextmanager

import mlflow
import pytest
from click.testing import CliRunner
from mlflow import MlflowClient
from mlflow.cli import gc

import spanflow
from spanflow import SpanflowError
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.promote import _count_labels
from spanflow.tasks.registry import champion, prune, tracking
from spanflow.tasks.registry.history import History, HistoryEntry
from spanflow.tasks.registry.lineage import Lineage, lineage_tags, record_of
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.tags import version_tags
from spanflow.tasks.registry.upgrade import fold_bookkeeping
from spanflow.tasks.registry.versions import Version, get_version, list_versions
from spanflow.tasks.worker.cached_model import CachedModel
from tests.support.data import UNTRAINED
from tests.support.runs import TRAINED, api, ran
from tests.support.workspaces import unpack_release

ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


@pytest.fixture
def client():
    with tracking.connect() as client:
        yield client


@pytest.fixture
def old_registry(tmp_path):
    """From 0.3.0: version 1 is the champion after a rollback from 2, and that holds 3."""
    unpack_release("0.3.0", tmp_path)


def delete_and_gc(what, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking.embedded_uri())
    client = MlflowClient()
    experiment_id = client.get_experiment_by_name("spanflow").experiment_id
    if what == "experiment":
        client.delete_experiment(experiment_id)
    for run in client.search_runs([experiment_id]):
        client.delete_run(run.info.run_id)
    done = CliRunner().invoke(gc, ["--backend-store-uri", tracking.embedded_uri()])
    assert "has been permanently deleted" in done.output and not done.exit_code, done.output


def descriptions(client):
    versions = client.search_model_versions("name = 'spanflow'", order_by=["version_number"])
    return [version.description for version in versions]


def shown_tags(client):
    on_model = {name for name in client.get_registered_model("spanflow").tags if not name.startswith("mlflow.")}
    return on_model.union(*(version.tags for version in client.search_model_versions("name = 'spanflow'")))


@pytest.mark.parametrize("what", ["runs", "experiment"])
def test_versions_and_a_hold_outlive_their_runs(pipeline, cli, monkeypatch, what):
    pipeline.seed(UNTRAINED, TRAINED)
    before = cli("rollback", "--json")
    params = get_version("spanflow", 2).params()
    delete_and_gc(what, monkeypatch)
    assert not tracking.find_run(MlflowClient(), get_version("spanflow", 2).run_id)
    assert cli("versions", "--json") == before and get_version("spanflow", 2).params() == params
    result = pipeline({"gate.floor": 1})
    assert ran(result) == ["promote"] and "a rollback holds promotion" in result["reason"]
    assert cli("promote", 2, "--json")["hold"] is None
    assert mlflow.pyfunc.load_model("models:/spanflow@champion").predict(ASKED)["answer"][0] == "blue"


@pytest.mark.parametrize("what", ["runs", "experiment"])
def test_so_do_those_of_an_earlier_release_even_if_its_upgrade_is_cut_short(old_registry, cli, monkeypatch, what):
    def crash(*_, **__):
        raise RuntimeError("killed")

    for step in ("set_registered_model_tag", "delete_logged_model", "create_model_version"):
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="killed"):
            patch.setattr(MlflowClient, step, crash)
            champion.overview("spanflow")
    before = cli("versions", "--json")
    answer = spanflow.load().answer(**ASKED).answer
    delete_and_gc(what, monkeypatch)
    assert cli("versions", "--json") == before and before["hold"]
    assert mlflow.pyfunc.load_model("models:/spanflow@champion").predict(ASKED)["answer"][0] == answer
    assert cli("promote", 3, "--json")["champion"] == 3


def test_an_old_version_that_is_deleted_no_longer_keeps_its_run(old_registry, client, monkeypatch):
    runs = [version["run_id"] for version in champion.overview("spanflow")["versions"]]
    client.delete_model_version("spanflow", "2")
    champion.overview("spanflow")
    delete_and_gc("runs", monkeypatch)
    assert [bool(tracking.find_run(client, run_id)) for run_id in runs] == [True, False, True]


def test_old_versions_are_described_and_lose_nothing_when_their_tags_are_folded(old_registry, client):
    client.update_model_version("spanflow", "1", "Checked by Ada.")
    champion.overview("spanflow")
    assert "spanflow.bundle" in shown_tags(client)  # so far, a host that still has 0.3.0 can use them
    before = list_versions("spanflow")
    fold_bookkeeping(client, "spanflow")
    assert shown_tags(client) == {"spanflow.preset", "spanflow.record"} and list_versions("spanflow") == before

    champion.promote("spanflow", "1", "it is [fine](x)")
    first, second, third = descriptions(client)
    assert first.startswith("Promoted by hand, F1 0.0 on") and first.count("F1 ") == 1
    assert first.endswith(": it is \\[fine\\](x).\n\nChecked by Ada.")
    assert second.startswith("Rolled back, ") and second.endswith(": complaints.") and third.startswith("Held, ")


def test_the_pages_say_what_became_of_a_version(pipeline, prefect_api):
    pipeline.seed(UNTRAINED, TRAINED)
    held = pipeline(UNTRAINED | {"gate.floor": 99})
    with tracking.connect() as client:
        first, second = descriptions(client)
        assert shown_tags(client) == {"spanflow.preset", "spanflow.record"}
    assert first.startswith("Held, ") and first.endswith(f": {held['reason']}.")
    assert second.startswith(f"Promoted, F1 100.0 on {held['total']} test questions, trained as affinity: it beats")

    (run,) = api(prefect_api, "flow_runs/filter", sort="START_TIME_DESC", limit=1, flow_runs={"name": {"like_": "v1"}})
    shown = api(prefect_api, "artifacts/filter", flow_runs={"id": {"any_": [run["id"]]}}, sort="CREATED_DESC")
    assert run["name"] == f"spanflow v1 held: {held['reason']}" and shown[0]["data"].startswith(run["name"])


def test_pruning_asks_first_and_the_same_training_can_be_registered_again(pipeline, cli, home):
    held = UNTRAINED | {"train.seed": 1}
    pipeline.seed(TRAINED, UNTRAINED, held)
    assert "Nothing was deleted" in cli("versions", "--prune") and spanflow.load(2)
    before = cli("versions", "--json")
    result = cli("versions", "--prune", "--yes", "--json")
    assert result["pruned"] == [2] and result["freed"] > 100_000
    assert len(list(home.glob("registry/**/model.safetensors"))) == 2
    before["versions"][1]["pruned"] = True
    assert cli("versions", "--json") == before and "no old version" in cli("versions", "--prune")
    assert "was deleted by `spanflow versions --prune`" in cli("promote", 2, fails=True)
    again = pipeline(UNTRAINED)
    assert (again["version"], again["champion"]) == (4, 1) and spanflow.load(4)


def test_pruning_keeps_an_old_versions_splits_and_spares_a_start_or_a_copied_one(old_registry, client, tmp_path):
    tags = {"spanflow.bundle": "other", "spanflow.start": get_version("spanflow", 3).tag("bundle")}
    client.create_model_version("spanflow", tmp_path.as_uri(), tags=tags)
    client.set_registered_model_alias("spanflow", "challenger", "4")
    History(client, "spanflow").append(HistoryEntry(outcome="held", version=2, reason="but it was champion once"))
    assert prune.plan("spanflow") == {}

    client.delete_model_version_tag("spanflow", "4", "spanflow.start")
    copy = client.copy_model_version("models:/spanflow/3", "spanflow")  # which shares its files
    assert prune.plan("spanflow") == {}

    client.delete_model_version("spanflow", copy.version)
    before = record_of(get_version("spanflow", 3))
    assert prune.prune("spanflow", [1, 2, 3, 4]) == [3]
    after = record_of(get_version("spanflow", 3))
    assert after.split_of == before.split_of != {} and list(after.learnt) == list(before.learnt) != []


def test_a_champion_from_0_3_0_is_sized_by_its_passages(old_registry, client):
    """It counted each annotator's row as a question, so its count of questions would make any data look shrunk."""
    client.set_model_version_tag("spanflow", "1", "spanflow.train_questions", "5000")
    old = get_version("spanflow", 1)
    run = client.create_run("0")
    client.log_param(run.info.run_id, "data.train_passages", 2 * int(old.params()["data.train_passages"]))
    tags = {"train_questions": "300", "own_train_questions": "300"}
    assert _count_labels(old, Version("spanflow", 4, run.info.run_id, old.created, tags)) == (150, 300)


def test_a_parent_from_0_3_0_joins_the_lineage_though_the_same_data_was_trained_without_it(old_registry, client):
    def register(lineage):
        tags = version_tags(lineage_tags(lineage.key) | {"bundle": "new"})
        client.create_model_version("spanflow", "s3://team/model", client.create_run("0").info.run_id, tags=tags)

    key = CacheKey(stage="ingest", inputs={"data": "labels"})
    alone = Lineage.find("spanflow", key, [])
    register(alone)
    parent = CachedModel.copy_of(ModelRef.resolve(2))
    from_parent = Lineage.find("spanflow", key, [parent])
    assert [version.number for version in alone.versions] == [1]
    assert [version.number for version in from_parent.versions] == [1, 2, 4] and from_parent.key != alone.key
    register(from_parent)
    assert Lineage.find("spanflow", key, [parent]).key == from_parent.key
    assert Lineage.find("spanflow", key, []).key == alone.key


@contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_registrys_disk_fills_and_nothing_is_half_written(pipeline, home):
    pipeline.seed(TRAINED)  # for its cache
    folder = home / "registry" / "artifacts" / "other"
    with small_disk(folder, "1m"):
        with pytest.raises(SpanflowError, match=r"The disk that holds .*registry is full"):
            pipeline(name="other")
        assert not [path for path in folder.rglob("*") if path.is_file()] and not list_versions("other")
    assert pipeline(name="other")["promoted"]
    with tracking.connect() as client:
        assert len(client.search_logged_models([client.get_experiment_by_name("other").experiment_id])) == 1


def test_a_full_disk_under_prefect_is_one_message(cli, home):
    with small_disk(home / "prefect", "8k"):
        assert "prefect is full" in cli("deploy", fails=True)
        assert not list((home / "prefect").iterdir())
