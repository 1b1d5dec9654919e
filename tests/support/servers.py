"""Real servers on loopback. Each of pytest's processes starts one when a test first needs it, and then keeps it."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

PREFECT_SERVER = {
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    "PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_LOOP_SECONDS": "3",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}
# Making a client takes longer than a request, so there is one. Servers come and go, so it keeps no connection open.
HTTP = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
_FIRST_PORT = 21_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 500))


def missing(what):
    """Skip the test, naming the program that it lacks. CI installs everything, so there the test fails."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def free_port():
    """Return a port that was not given before, nor to another of pytest's processes, nor by the system to a client."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def until(condition, seconds=240, every=0.2):
    """Wait for `condition` to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)


def is_up(url):
    with suppress(httpx.HTTPError):
        return HTTP.get(url).is_success


class Service:
    """A program in its own process group, which can be killed and started again."""

    def __init__(self, command, folder, env=(), health=None, **options):
        self.command = list(map(str, command))
        self.folder = Path(folder)
        self.health = health
        self.options = options
        self.env = {**os.environ, **{name: str(value) for name, value in dict(env).items()}}
        self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def log(self):
        return (self.folder / "output.log").read_text()

    def start(self):
        with (self.folder / "output.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.options,
            )
        if self.health:
            until(lambda: is_up(self.health) or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        return self

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def prefect_service(folder, **env):
    port = free_port()
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    service = Service(
        command, folder, {**PREFECT_SERVER, "PREFECT_HOME": folder, **env}, f"http://127.0.0.1:{port}/api/health"
    )
    service.url = f"http://127.0.0.1:{port}/api"
    return service


def mlflow_service(folder, database, artifacts, **env):
    port = free_port()
    stores = ["--backend-store-uri", database, "--artifacts-destination", artifacts]
    command = [sys.executable, "-m", "mlflow", "server", *stores, "--host", "127.0.0.1", "--port", port, "--workers", 1]
    service = Service(
        command, folder, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **env}, f"http://127.0.0.1:{port}/health"
    )
    service.url = f"http://127.0.0.1:{port}"
    return service


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """The address of a server that records runs and events, without the services that only workers need."""
    unused = ["SCHEDULER", "LATE_RUNS", "FOREMAN", "TRIGGERS"]
    unused += ["PAUSE_EXPIRATIONS", "REPOSSESSOR", "CLEANUP_RECONCILER", "CANCELLATION_CLEANUP"]
    env = {f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in unused}
    env["PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE"] = 50
    env["PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL"] = 1
    with prefect_service(tmp_path_factory.mktemp("prefect"), **env) as service:
        yield service.url


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, templates):
    folder = tmp_path_factory.mktemp("mlflow")
    shutil.copy(templates.empty() / "registry/mlflow.db", folder)
    with mlflow_service(folder, f"sqlite:///{folder}/mlflow.db", folder / "artifacts") as service:
        yield service.url


@pytest.fixture(scope="session")
def postgres():
    """The address of a server that has the databases `prefect` and `mlflow`."""
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb:
        missing("PostgreSQL")
    programs, port = Path(initdb).resolve().parent, free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        subprocess.run(
            [initdb, "-D", "data", "-A", "trust", "-U", "team", "-E", "UTF8", "-N"], cwd=folder, check=True, **user
        )
        with Service(
            [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"], folder, **user
        ):
            login = ["-h", "127.0.0.1", "-p", str(port), "-U", "team"]
            until(lambda: subprocess.run([programs / "pg_isready", "-q", "-d", "postgres", *login]).returncode == 0)
            for database in ("prefect", "mlflow"):
                subprocess.run([programs / "createdb", *login, database], check=True)
            yield f"team:db-s3cret@127.0.0.1:{port}"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The environment that reaches an S3 server with the bucket `team`."""
    if not shutil.which("weed"):
        missing("An S3 server (SeaweedFS's weed)")
    import s3fs

    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    env = {
        "AWS_ACCESS_KEY_ID": "team",
        "AWS_SECRET_ACCESS_KEY": "s3-s3cret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
    }
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=40", *(f"-{name}={port}" for name, port in ports.items())]
    with Service(["weed", "server", *options], tmp_path_factory.mktemp("s3"), env, f"{endpoint}/status"):
        s3fs.S3FileSystem(key="team", secret="s3-s3cret", endpoint_url=endpoint).mkdir("team")
        yield env


@contextmanager
def serving(respond):
    """An HTTP server whose `respond(method, path, headers, body)` gives the status, the body and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content, *headers = respond(self.command, self.path, dict(self.headers), body)
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers[0] if headers else {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Proxy:
    """A `respond` for `serving` that forwards to a real server, until a request matches the pattern `fails_from`."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.fails_from = None
        self.down = False

    def __call__(self, method, path, headers, body):
        if self.fails_from and re.search(self.fails_from, f"{method} {path} {body[:2000]!r}"):
            self.down = True
        if self.down:
            return 503, b"down"
        kept = {name: value for name, value in headers.items() if name == "Content-Type"}
        response = HTTP.request(method, self.upstream + path, content=body, headers=kept)
        return response.status_code, response.content

    def recover(self):
        self.fails_from = None
        self.down = False


@pytest.fixture(scope="session")
def browser():
    """A context manager that gives a page of Chromium, which can reach only this machine."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        missing("A browser (chromium)")

    @contextmanager
    def page():
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            yield playwright.chromium.launch(executable_path=program, args=[offline]).new_page()

    return page
