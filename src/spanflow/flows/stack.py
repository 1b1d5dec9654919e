"""`spanflow up`: both servers and both workers, on loopback, over the workspace that `spanflow train` uses."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from filelock import Timeout

from spanflow.flows.embedded import prefect_server
from spanflow.flows.ports import HOST, listener
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import write_json
from spanflow.tasks.registry.tracking import embedded_uri
from spanflow.workspace import Workspace

_SETTINGS = {
    # In memory, as by default, a restart would lose the leases of runs under a concurrency limit.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "15",
    "PREFECT_WORKER_QUERY_SECONDS": "2",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen processes that spanflow has no use for
}


@dataclass
class Stack:
    prefect: str
    mlflow: str
    device: str = "cpu"
    schedule: dict[str, Any] | None = None
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    @property
    def addresses(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.prefect}/api", "MLFLOW_TRACKING_URI": self.mlflow}

    def start(self, name: str, *arguments: str, **variables: str) -> None:
        """Each in a process group of its own, so that Ctrl-C reaches them in the order that `stop` chooses."""
        home = Workspace().home
        places = {"SPANFLOW_HOME": str(home), "PREFECT_HOME": str(home / "prefect")}
        (home / "logs").mkdir(exist_ok=True)
        with (home / "logs" / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                env={**_SETTINGS, **os.environ, **places, **self.addresses, **variables},
                cwd=home / "logs",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise SpanflowError(f"{name} has stopped. See {Workspace().home / 'logs' / name}.log.")

    def wait_for(self, url: str) -> None:
        while True:
            self.check()
            with suppress(httpx.HTTPError):
                if httpx.get(url, trust_env=False).is_success:
                    return
            time.sleep(0.25)

    def cancel_runs(self) -> None:
        """A worker that is told to stop kills its runs at once. Cancelling gives them time to save a checkpoint."""

        def runs(*states: str) -> list[str]:
            wanted = {
                "work_pools": {"name": {"any_": ["cpu", "gpu"]}},
                "flow_runs": {"state": {"type": {"any_": states}}},
            }
            return [run["id"] for run in server.post("/flow_runs/filter", json=wanted).raise_for_status().json()]

        with suppress(httpx.HTTPError), httpx.Client(base_url=f"{self.prefect}/api", trust_env=False) as server:
            for run in runs("RUNNING", "PENDING"):
                server.post(f"/flow_runs/{run}/set_state", json={"state": {"type": "CANCELLING"}})
            deadline = time.monotonic() + 45
            while runs("CANCELLING") and time.monotonic() < deadline:
                time.sleep(0.5)

    def stop(self) -> None:
        """Workers first, while they still have a server to tell."""
        workers = [process for name, process in self.processes.items() if name.endswith("worker")]
        for group in (workers, [process for process in self.processes.values() if process not in workers]):
            for number in (signal.SIGTERM, signal.SIGKILL):
                for process in group:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, number)
                deadline = time.monotonic() + 30
                while any(map(_group_lives, group)) and time.monotonic() < deadline:
                    time.sleep(0.1)


def _group_lives(process: subprocess.Popen[bytes]) -> bool:
    process.poll()
    try:
        os.killpg(process.pid, 0)
    except ProcessLookupError:
        return False
    return True


@contextmanager
def local_stack(prefect_port: int, mlflow_port: int) -> Iterator[Stack]:
    listener(prefect_port, "--prefect-port").close()
    listener(mlflow_port, "--mlflow-port").close()
    if prefect_port == mlflow_port:
        raise SpanflowError("The two servers need different ports.")
    workspace, stack = Workspace(), Stack(f"http://{HOST}:{prefect_port}", f"http://{HOST}:{mlflow_port}")
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(workspace.lock("up").acquire(blocking=False))
        except Timeout:
            raise SpanflowError(f"`spanflow up` is already running on {workspace.home}.") from None
        cleanup.callback(stack.stop)
        with workspace.lock("prefect"):
            stack.start("prefect", "prefect", "server", "start", "--host", HOST, "--port", str(prefect_port))
            stores = "--backend-store-uri", embedded_uri(), "--default-artifact-root", workspace.artifacts.as_uri()
            listen = "--host", HOST, "--port", str(mlflow_port), "--workers", "1"
            stack.start("mlflow", "mlflow", "server", *stores, "--no-serve-artifacts", *listen)
            from spanflow.qa_model.devices import pick_device

            stack.device = pick_device(workspace.device).type
            stack.wait_for(f"{stack.prefect}/api/health")

        os.environ.update(stack.addresses)
        with prefect_server():
            from spanflow.flows.deploy import deploy

            stack.schedule = deploy().get("schedule")
        stack.wait_for(f"{stack.mlflow}/health")
        worker = "prefect", "worker", "start", "--type", "process", "--pool"
        stack.start("cpu-worker", *worker, "cpu")
        stack.start("gpu-worker", *worker, "gpu", "--limit", "1", SPANFLOW_DEVICE=stack.device)
        cleanup.callback(stack.cancel_runs)

        write_json(workspace.stack_file, stack.addresses)
        cleanup.callback(workspace.stack_file.unlink, missing_ok=True)
        cleanup.enter_context(workspace.lock("stack"))
        yield stack
