"""Workers that share no disk: stages and checkpoints in S3, and Prefect and MLflow on PostgreSQL.

The tests share one cluster, and run in order. A run on a worker spends seconds on imports, so where the cpu worker is
not what is tested, the test's own process stands in for it.
"""

import json
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
import s3fs

from spanflow import SpanflowError
from spanflow.flows import pipeline as flows
from spanflow.flows.embedded import prefect_server
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.versions import list_versions
from spanflow.tasks.worker.offload import POOL_DEVICE
from tests.support.data import BUNDLES, colours
from tests.support.deployments import PrefectApi
from tests.support.runs import Pipeline, program, same_weights, weights
from tests.support.servers import Service, mlflow_service, prefect_service, until

DROPOUT = {"model.dropout": 0.1}  # so that a resumed training must also restore its random numbers
TWINS = DROPOUT | {"train.seed": 1}


class Cluster:
    """The servers, and the means to start workers and runs on them."""

    def __init__(self, folder, prefect_server, env, settings):
        self.folder = folder
        self.prefect_server = prefect_server
        self.prefect = PrefectApi(prefect_server.url)
        self.env = env
        self.pipeline = Pipeline(colours(folder / "labels.json"), settings)
        self.s3 = s3fs.S3FileSystem(
            key=env["AWS_ACCESS_KEY_ID"],
            secret=env["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=env["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )
        self.cpu_worker = self.worker("cpu", "cpu", SPANFLOW_DEVICE="cpu")

    def worker(self, pool, host, **env):
        command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", pool, "--name", host]
        if pool == "gpu":
            command += ["--limit", 1]
        own = {
            "SPANFLOW_HOME": self.folder / host / "home",
            "PREFECT_HOME": self.folder / host / "prefect",
            "PREFECT_WORKER_QUERY_SECONDS": 1,
            "PREFECT_WORKER_HEARTBEAT_SECONDS": 3,
        }
        return Service(command, self.folder / host, self.env | own | env)

    @contextmanager
    def holding_gpu_worker(self, host):
        """Run a gpu worker whose training waits at its second checkpoint, until the file that is given is deleted."""
        hold = self.folder / f"{host}.hold"
        hold.touch()
        with self.worker("gpu", host, TEST_HOLD_FILE=hold):
            yield hold

    def start_retrain(self, name, changes=(), deployment="default", **options):
        return self.prefect.start(f"retrain/{deployment}", **self.pipeline.arguments(changes, name=name, **options))

    def run_here(self, flow, **parameters):
        """Run a flow in this process as the cpu worker would, except that every inference job counts as long."""
        env = {
            **self.env,
            "PREFECT__RUNTIME__DEPLOYMENT__ID": str(uuid.uuid4()),  # Prefect's own switch for tests
            "SPANFLOW_DEVICE": "cpu",
            "SPANFLOW_OFFLOAD_SECONDS": "0",
        }
        with mock.patch.dict("os.environ", env), prefect_server():
            return flow(**parameters)

    def retrain_here(self, name, changes=(), **options):
        return self.run_here(flows.retrain, **self.pipeline.arguments(changes, name=name, **options))

    def checkpoints(self):
        """The server can go on listing a folder for a while after it was emptied."""
        return [path for path in self.s3.find("team/cache/checkpoint") if path.endswith("checkpoint.pt")]

    @contextmanager
    def ending_dead_runs_after(self, seconds):
        (automation,) = self.prefect.post("automations/filter")

        def set_trigger(trigger):
            fields = {name: automation[name] for name in ("name", "description", "actions")}
            self.prefect.put(f"automations/{automation['id']}", **fields, trigger=trigger)

        set_trigger(automation["trigger"] | {"within": seconds})
        try:
            yield
        finally:
            set_trigger(automation["trigger"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, s3, quick):
    folder = tmp_path_factory.mktemp("cluster")
    database = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgres}/prefect"}
    prefect = prefect_service(folder / "prefect", **database)
    mlflow = mlflow_service(folder / "mlflow", f"postgresql+psycopg2://{postgres}/mlflow", "s3://team/artifacts", **s3)
    servers = {"PREFECT_API_URL": prefect.url, "MLFLOW_TRACKING_URI": mlflow.url.replace("//", "//ada:web-s3cret@")}
    with prefect, mlflow:
        assert program("spanflow", "deploy", env=servers).returncode == 0
        cluster = Cluster(folder, prefect, {**s3, **servers, "SPANFLOW_STORE": "s3://team/cache"}, quick)
        with cluster.cpu_worker:
            yield cluster


@pytest.fixture
def prefect(cluster):
    return cluster.prefect


@pytest.fixture(autouse=True)
def shared_registry(cluster, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", cluster.env["MLFLOW_TRACKING_URI"])


def test_with_no_gpu_worker_a_run_says_so_and_fails_after_its_wait(cluster, prefect):
    with pytest.raises(SpanflowError):
        cluster.retrain_here("lonely", {"train.wait_minutes": 0.03})
    (run,) = prefect.post("flow_runs/filter", flows={"name": {"any_": ["retrain"]}})
    assert run["state_type"] == "FAILED" and "within 0.03 minutes: no worker is online" in run["state"]["message"]
    until(lambda: "no worker is online in the gpu pool. Waiting 0.03 minutes" in prefect.logs(), 30)
    assert [run["state_type"] for run in prefect.gpu_runs()] == ["CANCELLED"]


def test_a_paused_queue_is_named_and_a_shared_database_is_no_tracking_server(cluster, prefect, postgres, monkeypatch):
    prefect.patch("work_pools/gpu/queues/default", is_paused=True)
    try:
        with pytest.raises(SpanflowError, match="the queue default of the gpu pool is paused"):
            cluster.retrain_here("lonely", {"train.wait_minutes": 0.01})
    finally:
        prefect.patch("work_pools/gpu/queues/default", is_paused=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql+psycopg2://{postgres}/mlflow")
    with pytest.raises(SpanflowError, match="names a database"), tracking.connect() as client:
        tracking.get_or_create_experiment(client, "direct")


def test_identical_runs_train_once_through_a_server_restart_and_later_need_no_gpu_worker(cluster, prefect):
    gpu_runs_before = len(prefect.gpu_runs())
    with cluster.holding_gpu_worker("gpu") as hold:
        runs = [cluster.start_retrain("twins", TWINS, deployment) for deployment in ("scheduled", "default")]
        until(cluster.checkpoints, every=1)
        cluster.prefect_server.kill()
        hold.unlink()
        cluster.prefect_server.start()
        for run in runs:
            prefect.assert_completes(run)
    assert "as no GPU was found" in prefect.logs() or shutil.which("nvidia-smi")
    assert len(list_versions("twins")) == 1 and not cluster.checkpoints()

    cluster.retrain_here("another name", TWINS)  # in an empty workspace, so the model must come from S3
    assert len(prefect.gpu_runs()) == gpu_runs_before + 1
    assert same_weights(weights(1, "twins"), weights(1, "another name"))


def test_a_worker_dies_with_its_flow_and_another_host_resumes_to_the_same_weights(cluster, prefect, monkeypatch):
    with cluster.ending_dead_runs_after(seconds=35):  # Prefect sends heartbeats no more often than every 30
        with cluster.holding_gpu_worker("doomed"):
            run = cluster.start_retrain("resumed", DROPOUT, "scheduled")
            until(cluster.checkpoints, every=1)
            cluster.cpu_worker.kill()
        cluster.cpu_worker.start()
        monkeypatch.setenv("PREFECT_API_URL", prefect.url)
        cluster.pipeline(DROPOUT, name="unbroken")
        assert prefect.final_state(run)["type"] == "CRASHED"
        assert prefect.final_state(prefect.gpu_runs()[-1]["id"])["type"] == "CRASHED"

    with cluster.worker("gpu", "spare"):  # the same run again, as Prefect's Retry button has it, in the schedule's slot
        prefect.post(f"flow_runs/{run}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"})
        prefect.assert_completes(run)
    assert "Resuming from step" in prefect.logs()
    assert same_weights(weights(1, "resumed"), weights(1, "unbroken"))


def test_cancelling_saves_a_checkpoint_first(cluster, prefect):
    one_long_epoch = {"model.hidden": 600, "train.batch_tokens": 1, "train.max_steps": 10**6}
    data = colours(cluster.folder / "many.json", 3000)
    with cluster.worker("gpu", "gpu", SPANFLOW_DEVICE="cpu"):
        run = cluster.start_retrain("cancelled", one_long_epoch, data=data)
        until(lambda: "steps of 1 tokens" in prefect.logs(), every=1)  # the last line before the first step
        assert not cluster.checkpoints()
        prefect.post(f"flow_runs/{run}/set_state", state={"type": "CANCELLING"})
        assert prefect.final_state(run)["type"] == "CANCELLED"
        assert prefect.final_state(prefect.gpu_runs()[-1]["id"])["type"] == "CANCELLED"
        until(cluster.checkpoints, 30)


def test_long_inference_goes_to_a_pool_that_has_a_gpu_and_is_done_here_if_it_has_none(cluster, prefect, tmp_path, cli):
    def pretend_the_pool_has_a_gpu():
        prefect.patch(f"variables/name/{POOL_DEVICE}", value="cuda")

    def sent_to_the_pool(flow, **parameters):
        before = len(prefect.gpu_runs())
        cluster.run_here(flow, name="sent", **parameters)
        return [run["name"].partition("-")[0] for run in prefect.gpu_runs()[before:]]

    def made_on_the_pool(stage):
        return len(list((cluster.folder / "reader/home/cache" / stage).glob("*/manifest.json")))

    data = colours(tmp_path / "more.json", 30, first=500)
    with cluster.worker("gpu", "reader", SPANFLOW_DEVICE="cpu"):
        training = {"data": cluster.pipeline.data, "model": "tiny", "settings": "train.max_steps=20"}
        assert sent_to_the_pool(flows.retrain, **training) == ["tiny"] and made_on_the_pool("evaluate") == 1
        assert sent_to_the_pool(flows.predict, data=data, out=str(tmp_path / "here.jsonl")) == []
        pretend_the_pool_has_a_gpu()
        assert sent_to_the_pool(flows.predict, data=data, out=str(tmp_path / "there.jsonl")) == ["predict"]
        pretend_the_pool_has_a_gpu()
        assert sent_to_the_pool(flows.compare, a=str(BUNDLES / "transformer"), b=1, data=data) == ["evaluate"]
    assert (made_on_the_pool("predict"), made_on_the_pool("evaluate")) == (1, 3)
    assert (tmp_path / "there.jsonl").read_text() == (tmp_path / "here.jsonl").read_text()

    pretend_the_pool_has_a_gpu()
    prefect.patch("work_pools/gpu", is_paused=True)
    try:
        assert sent_to_the_pool(flows.predict, data=data, out=str(tmp_path / "alone.json")) == []
    finally:
        prefect.patch("work_pools/gpu", is_paused=False)
    until(lambda: "not on the gpu pool. For now, the gpu pool is paused." in prefect.logs(), 30)
    assert cli("score", data, tmp_path / "alone.json", "--json")["total"] == 60


def test_none_of_the_runs_above_stored_or_logged_a_credential(cluster, postgres):
    pg_dump = shutil.which("pg_dump") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_dump"))
    databases = [
        subprocess.check_output([pg_dump, f"postgresql://{postgres}/{name}"], text=True)
        for name in ("prefect", "mlflow")
    ]
    manifests = [
        cluster.s3.cat(path).decode() for path in cluster.s3.find("team/cache") if path.endswith("manifest.json")
    ]
    worker_logs = [(home.parent / "output.log").read_text() for home in cluster.folder.glob("*/home")]
    everything = json.dumps([databases, manifests, worker_logs])
    assert "another name" in everything and manifests and worker_logs and "s3cret" not in everything
