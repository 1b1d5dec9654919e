"""The work of `spanflow up`: Prefect, MLflow and both workers, on loopback, over the workspace that commands use."""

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
from spanflow.qa_model.errors import SpanflowError, require_room
from spanflow.qa_model.files import write_json
from spanflow.tasks.registry.tracking import embedded_uri
from spanflow.workspace import Workspace

_DEFAULT_ENVIRONMENT = {
    # In memory, as by default, a restart would lose the leases of runs under a concurrency limit.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "15",
    "PREFECT_WORKER_QUERY_SECONDS": "2",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen processes that spanflow has no use for
}
_SECONDS_TO_CANCEL = 45
_SECONDS_TO_STOP = 30


@dataclass
class Stack:
    """The processes of `spanflow up`, and the addresses of its two servers."""

    prefect: str
    mlflow: str
    watchdog: subprocess.Popen[str]
    device: str = "cpu"
    schedule: dict[str, Any] | None = None
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    @property
    def addresses(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.prefect}/api", "MLFLOW_TRACKING_URI": self.mlflow}

    def start(self, name: str, command: list[str], **variables: str) -> None:
        """Run `python -m COMMAND` in a process group of its own, so that Ctrl-C reaches it only through `stop`."""
        workspace = Workspace()
        homes = {"SPANFLOW_HOME": str(workspace.home), "PREFECT_HOME": str(workspace.prefect_home)}
        workspace.logs.mkdir(exist_ok=True)
        with (workspace.logs / f"{name}.log").open("wb") as log_file:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", *command],
                env={**_DEFAULT_ENVIRONMENT, **os.environ, **homes, **self.addresses, **variables},
                cwd=workspace.logs,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        print(self.processes[name].pid, file=self.watchdog.stdin, flush=True)

    def check(self) -> None:
        """Raise if any of the processes has ended."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                require_room(Workspace().prefect_home)
                raise SpanflowError(f"{name} has stopped. See {Workspace().logs / name}.log.")

    def wait_until_healthy(self, url: str) -> None:
        while True:
            self.check()
            with suppress(httpx.HTTPError):
                if httpx.get(url, trust_env=False).is_success:
                    return
            time.sleep(0.25)

    def cancel_runs(self) -> None:
        """Cancel the runs in progress, which lets them save a checkpoint. A worker that stops kills them at once."""
        with suppress(httpx.HTTPError), httpx.Client(base_url=f"{self.prefect}/api", trust_env=False) as api:
            for run_id in _runs_in_states(api, ["RUNNING", "PENDING"]):
                api.post(f"/flow_runs/{run_id}/set_state", json={"state": {"type": "CANCELLING"}})
            deadline = time.monotonic() + _SECONDS_TO_CANCEL
            while _runs_in_states(api, ["CANCELLING"]) and time.monotonic() < deadline:
                time.sleep(0.5)

    def stop(self) -> None:
        """Stop the workers first, while they still have a server to tell."""
        _stop_all([process for name, process in self.processes.items() if name.endswith("worker")])
        _stop_all([process for name, process in self.processes.items() if not name.endswith("worker")])


@contextmanager
def local_stack(prefect_port: int, mlflow_port: int) -> Iterator[Stack]:
    """Start the stack, make the deployments, and stop everything when the block ends."""
    listener(prefect_port, "--prefect-port").close()
    listener(mlflow_port, "--mlflow-port").close()
    if prefect_port == mlflow_port:
        raise SpanflowError("The two servers need different ports.")
    workspace = Workspace()
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(workspace.lock("up").acquire(blocking=False))
        except Timeout:
            raise SpanflowError(f"`spanflow up` is already running on {workspace.home}.") from None
        watchdog = cleanup.enter_context(_watchdog())
        stack = Stack(prefect=f"http://{HOST}:{prefect_port}", mlflow=f"http://{HOST}:{mlflow_port}", watchdog=watchdog)
        cleanup.callback(stack.stop)

        with workspace.lock("prefect"):  # an embedded server must not migrate the database at the same time
            stack.start("prefect", ["spanflow.flows.prefect_server", str(prefect_port)])
            stack.start("mlflow", _mlflow_command(workspace, mlflow_port))
            from spanflow.qa_model.devices import pick_device  # torch is imported while the servers start

            stack.device = pick_device(workspace.device).type
            stack.wait_until_healthy(f"{stack.prefect}/api/health")

        os.environ.update(stack.addresses)
        with prefect_server():
            from spanflow.flows.deploy import deploy

            stack.schedule = deploy().get("schedule")
        stack.wait_until_healthy(f"{stack.mlflow}/health")

        worker = ["prefect", "worker", "start", "--type", "process"]
        stack.start("cpu-worker", [*worker, "--pool", "cpu"])
        stack.start("gpu-worker", [*worker, "--pool", "gpu", "--limit", "1"], SPANFLOW_DEVICE=stack.device)
        cleanup.callback(stack.cancel_runs)

        # Other commands find the stack by this file, for as long as this lock is held.
        write_json(workspace.stack_file, stack.addresses)
        cleanup.callback(workspace.stack_file.unlink, missing_ok=True)
        cleanup.enter_context(workspace.lock("stack"))
        yield stack


@contextmanager
def _watchdog() -> Iterator[subprocess.Popen[str]]:
    """A process that kills the groups whose ids it is sent, if this one dies inside the block."""
    command = [sys.executable, "-m", "spanflow.flows.watchdog"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as watchdog:
        try:
            yield watchdog
        finally:
            watchdog.kill()


def _mlflow_command(workspace: Workspace, port: int) -> list[str]:
    stores = ["--backend-store-uri", embedded_uri(), "--default-artifact-root", workspace.artifacts.as_uri()]
    address = ["--host", HOST, "--port", str(port), "--allowed-hosts", f"{HOST}:*,localhost:*"]
    return ["mlflow", "server", *stores, "--no-serve-artifacts", *address, "--workers", "1"]


def _runs_in_states(api: httpx.Client, states: list[str]) -> list[str]:
    query = {"work_pools": {"name": {"any_": ["cpu", "gpu"]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
    response = api.post("/flow_runs/filter", json=query).raise_for_status()
    return [run["id"] for run in response.json()]


def _stop_all(processes: list[subprocess.Popen[bytes]]) -> None:
    """Ask each process group to stop, and kill those that do not."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal_number)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while any(_group_is_alive(process) for process in processes) and time.monotonic() < deadline:
            time.sleep(0.1)


def _group_is_alive(process: subprocess.Popen[bytes]) -> bool:
    process.poll()  # a leader that has ended still counts until it is reaped
    try:
        os.killpg(process.pid, 0)
    except ProcessLookupError:
        return False
    return True
