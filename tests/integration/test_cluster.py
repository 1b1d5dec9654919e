"""Workers that share no disk: stages and checkpoints in S3, and Prefect and MLflow on PostgreSQL."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import s3fs

from spanflow.tasks.registry.versions import versions
from spanflow.tasks.worker.offload import POOL_DEVICE
from tests.support.data import BUNDLES, colours
from tests.support.runs import Pipeline, api, program, same_weights, weights
from tests.support.servers import Service, mlflow_service, prefect_service, until

# Long enough to be caught in the middle.
LONG = {"train.max_steps": 1500, "train.epochs": 999, "train.patience": None, "model.dropout": 0.1}


class Cluster:
    def __init__(self, folder, prefect, env, settings):
        self.folder, self.prefect, self.env = folder, prefect, env
        self.pipeline = Pipeline(colours(folder / "labels.json"), settings)
        keys = {"key": env["AWS_ACCESS_KEY_ID"], "secret": env["AWS_SECRET_ACCESS_KEY"]}
        self.s3 = s3fs.S3FileSystem(**keys, endpoint_url=env["AWS_ENDPOINT_URL"], use_listings_cache=False)

    def worker(self, pool, host, **env):
        own = {"SPANFLOW_HOME": self.folder / host / "home", "PREFECT_HOME": self.folder / host / "prefect"}
        polling = {"PREFECT_WORKER_QUERY_SECONDS": 1, "PREFECT_WORKER_HEARTBEAT_SECONDS": 3}
        command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", pool, "--name", host]
        return Service(command + ["--limit", 1] * (pool == "gpu"), self.folder / host, self.env | own | polling | env)

    def start(self, name, changes=(), deployment="default", **options):
        return self.run(f"retrain/{deployment}", **self.pipeline.arguments(changes, name=name, **options))

    def run(self, deployment, **parameters):
        id = httpx.get(f"{self.prefect.url}/deployments/name/{deployment}").json()["id"]
        return api(self.prefect.url, f"deployments/{id}/create_flow_run", parameters=parameters)["id"]

    def state(self, run):
        return httpx.get(f"{self.prefect.url}/flow_runs/{run}").json()["state"]

    def end(self, run):
        until(lambda: self.state(run)["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"), 300)
        return self.state(run)

    def succeed(self, run):
        assert self.end(run)["type"] == "COMPLETED", self.logs()[-3000:]

    def logs(self):
        return "\n".join(each["message"] for each in api(self.prefect.url, "logs/filter", sort="TIMESTAMP_DESC")[::-1])

    def trainings(self):
        return api(
            self.prefect.url, "flow_runs/filter", work_pools={"name": {"any_": ["gpu"]}}, sort="EXPECTED_START_TIME_ASC"
        )

    def checkpoints(self):
        """The server can go on listing a folder for a while after it was emptied."""
        return [path for path in self.s3.find("team/cache/checkpoint") if path.endswith("checkpoint.pt")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, s3, quick):
    folder = tmp_path_factory.mktemp("cluster")
    database = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgres}/prefect"}
    with (
        prefect_service(folder / "prefect", **database) as prefect,
        mlflow_service(
            folder / "mlflow", f"postgresql+psycopg2://{postgres}/mlflow", "s3://team/artifacts", **s3
        ) as mlflow,
    ):
        servers = {"PREFECT_API_URL": prefect.url, "MLFLOW_TRACKING_URI": mlflow.url.replace("//", "//ada:web-s3cret@")}
        cluster = Cluster(folder, prefect, {**s3, **servers, "SPANFLOW_STORE": "s3://team/cache"}, quick)
        assert program("spanflow", "deploy", env=servers).returncode == 0
        with cluster.worker("cpu", "cpu", SPANFLOW_OFFLOAD_SECONDS=0, SPANFLOW_DEVICE="cpu") as cluster.cpu:
            yield cluster


@pytest.fixture(autouse=True)
def registry(cluster, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", cluster.env["MLFLOW_TRACKING_URI"])


def test_with_no_gpu_worker_a_run_says_so_and_fails_after_its_wait(cluster):
    state = cluster.end(cluster.start("lonely", {"train.wait_minutes": 0.03}))
    assert state["type"] == "FAILED" and "within 0.03 minutes: no worker is online" in state["message"]
    until(lambda: "no worker is online in the gpu pool. Waiting 0.03 minutes" in cluster.logs(), 30)
    assert [run["state_type"] for run in cluster.trainings()] == ["CANCELLED"]


def test_identical_runs_train_once_through_a_server_restart_and_later_need_no_gpu_worker(cluster):
    before, settings = len(cluster.trainings()), LONG | {"train.seed": 1, "train.checkpoint_seconds": 1}
    with cluster.worker("gpu", "gpu"):
        runs = [cluster.start("twins", settings, deployment) for deployment in ("scheduled", "default")]
        until(cluster.checkpoints)
        cluster.prefect.kill()
        cluster.prefect.start()
        for run in runs:
            cluster.succeed(run)
    assert "as no GPU was found" in cluster.logs() or shutil.which("nvidia-smi")
    assert len(versions("twins")) == 1 and not cluster.checkpoints()

    shutil.rmtree(cluster.folder / "cpu/home")
    cluster.succeed(cluster.start("another name", settings, "scheduled"))
    assert len(cluster.trainings()) == before + 1
    assert same_weights(weights(1, "twins"), weights(1, "another name"))


def test_a_worker_dies_with_its_flow_and_another_host_resumes_to_the_same_weights(cluster, monkeypatch):
    settings = LONG | {"train.checkpoint_seconds": 1}
    with cluster.worker("gpu", "doomed"):
        run = cluster.start("resumed", settings, "scheduled")
        until(cluster.checkpoints)
        cluster.cpu.kill()
    cluster.cpu.start()
    monkeypatch.setenv("PREFECT_API_URL", cluster.prefect.url)
    cluster.pipeline(settings, name="unbroken")
    assert cluster.end(run)["type"] == cluster.end(cluster.trainings()[-1]["id"])["type"] == "CRASHED"

    with cluster.worker("gpu", "spare"):  # the same run again, as Prefect's Retry button has it, in the schedule's slot
        api(cluster.prefect.url, f"flow_runs/{run}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"})
        cluster.succeed(run)
    assert "Resuming from step" in cluster.logs()
    assert same_weights(weights(1, "resumed"), weights(1, "unbroken"))


def test_cancelling_saves_a_checkpoint_first(cluster):
    with cluster.worker("gpu", "gpu", SPANFLOW_DEVICE="cpu"):
        one_long_epoch = {"model.hidden": 600, "train.batch_tokens": 1, "train.max_steps": 10**6}
        colours(cluster.folder / "many.json", 3000)
        run = cluster.start("cancelled", one_long_epoch, data=str(cluster.folder / "many.json"))
        until(lambda: "train: 0%, step" in cluster.logs() or "train: 1%, step" in cluster.logs())
        assert not cluster.checkpoints()
        api(cluster.prefect.url, f"flow_runs/{run}/set_state", state={"type": "CANCELLING"})
        assert cluster.end(run)["type"] == cluster.end(cluster.trainings()[-1]["id"])["type"] == "CANCELLED"
        until(cluster.checkpoints, 30)


def test_long_readings_go_to_a_pool_that_has_a_gpu_and_are_done_here_if_it_has_none(cluster, tmp_path, cli):
    """The `cpu` worker counts every reading as long."""

    def pool_has(device):
        httpx.patch(f"{cluster.prefect.url}/variables/name/{POOL_DEVICE}", json={"value": device}).raise_for_status()

    def sent(deployment, **parameters):
        before = len(cluster.trainings())
        cluster.succeed(cluster.run(deployment, name="sent", **parameters))
        return [run["name"].partition("-")[0] for run in cluster.trainings()[before:]]

    def made_on_the_pool(stage):
        return len(list((cluster.folder / "reader/home/cache" / stage).glob("*/manifest.json")))

    data, bundle = colours(tmp_path / "more.json", 30, first=500), str(BUNDLES / "transformer")
    with cluster.worker("gpu", "reader", SPANFLOW_DEVICE="cpu"):
        training = {"data": cluster.pipeline.data, "model": "tiny", "settings": "train.max_steps=20"}
        assert sent("retrain/default", **training) == ["tiny"] and made_on_the_pool("evaluate") == 1
        assert sent("predict/default", data=data, out=str(tmp_path / "here.jsonl")) == []
        pool_has("cuda")
        assert sent("predict/default", data=data, out=str(tmp_path / "there.jsonl")) == ["predict"]
        pool_has("cuda")
        assert sent("compare/default", a=bundle, b=1, data=data) == ["evaluate"]
    assert (made_on_the_pool("predict"), made_on_the_pool("evaluate")) == (1, 3)
    assert (tmp_path / "there.jsonl").read_text() == (tmp_path / "here.jsonl").read_text()

    pool_has("cuda")
    httpx.patch(f"{cluster.prefect.url}/work_pools/gpu", json={"is_paused": True}).raise_for_status()
    try:
        assert sent("predict/default", data=data, out=str(tmp_path / "alone.json")) == []
    finally:
        httpx.patch(f"{cluster.prefect.url}/work_pools/gpu", json={"is_paused": False}).raise_for_status()
    until(lambda: "not on the gpu pool. For now, the gpu pool is paused." in cluster.logs(), 30)
    assert cli("score", data, tmp_path / "alone.json", "--json")["total"] == 60


def test_no_credential_was_stored_or_logged(cluster, postgres):
    dump = shutil.which("pg_dump") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_dump"))
    cluster.succeed(cluster.start("another name", LONG | {"train.seed": 1}))
    stored = [
        subprocess.check_output([dump, f"postgresql://{postgres}/{name}"], text=True) for name in ("prefect", "mlflow")
    ]
    manifests = [
        cluster.s3.cat(path).decode() for path in cluster.s3.find("team/cache") if path.endswith("manifest.json")
    ]
    everything = json.dumps([stored, manifests, cluster.cpu.log])
    assert "another name" in everything and manifests and "s3cret" not in everything
