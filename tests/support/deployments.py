"""Running deployments on a Prefect server that has workers, such as that of `spanflow up`."""

import sys

from tests.support.runs import api
from tests.support.servers import HTTP, Service, free_port, until

FINAL_STATES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class PrefectApi:
    """What an operator can see and do in Prefect's own pages."""

    def __init__(self, url):
        self.url = url

    def get(self, path):
        return HTTP.get(f"{self.url}/{path}").raise_for_status().json()

    def patch(self, path, **body):
        HTTP.patch(f"{self.url}/{path}", json=body).raise_for_status()

    def put(self, path, **body):
        HTTP.put(f"{self.url}/{path}", json=body).raise_for_status()

    def post(self, path, **body):
        return api(self.url, path, **body)

    def start(self, deployment, **parameters):
        """Start a run of the deployment, and return the run's id."""
        deployment_id = self.get(f"deployments/name/{deployment}")["id"]
        return self.post(f"deployments/{deployment_id}/create_flow_run", parameters=parameters)["id"]

    def state(self, run):
        return self.get(f"flow_runs/{run}")["state"]

    def final_state(self, run):
        until(lambda: self.state(run)["type"] in FINAL_STATES, seconds=300, every=1)
        return self.state(run)

    def assert_completes(self, run):
        assert self.final_state(run)["type"] == "COMPLETED", self.logs()[-4000:]

    def logs(self):
        """Return the latest lines of all runs, oldest first."""
        lines = self.post("logs/filter", sort="TIMESTAMP_DESC")
        return "\n".join(line["message"] for line in reversed(lines))

    def gpu_runs(self):
        """Return the runs that were sent to the gpu pool, oldest first."""
        return self.post("flow_runs/filter", work_pools={"name": {"any_": ["gpu"]}}, sort="EXPECTED_START_TIME_ASC")

    def scheduled_runs(self, *states):
        """Return the runs of retrain/scheduled that are in one of these states, oldest first."""
        return self.post(
            "flow_runs/filter",
            deployments={"name": {"any_": ["scheduled"]}},
            flow_runs={"state": {"type": {"any_": states}}},
            sort="START_TIME_ASC",
        )


class LocalStack(Service):
    """`spanflow up` on the workspace `folder`/home."""

    def __init__(self, folder):
        prefect_port = free_port()
        mlflow_port = free_port()
        self.home = folder / "home"
        self.prefect = PrefectApi(f"http://127.0.0.1:{prefect_port}/api")
        self.mlflow_url = f"http://127.0.0.1:{mlflow_port}"
        command = [sys.executable, "-m", "spanflow", "up", "--prefect-port", prefect_port, "--mlflow-port", mlflow_port]
        env = {
            "SPANFLOW_HOME": self.home,
            "PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS": 10,  # a schedule in seconds would make 100 at a time
            "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        }
        super().__init__(command, folder, env)

    def start(self):
        (self.folder / "output.log").unlink(missing_ok=True)
        super().start()
        until(lambda: "Ctrl-C stops" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self
