"""Running the pipeline and the command line: here, in a process that can be killed, or as a user types it."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from safetensors.torch import load_file

import spanflow
from tests.support.data import colours

# Forked from a process that has done the imports, a run starts in a moment.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preload"])
STAGES = ["download", "ingest", "tokenize", "filter", "train", "evaluate", "register", "promote"]


def ran(result):
    return [stage for stage, state in result["stages"].items() if state == "ran"]


def weights(version, name="spanflow"):
    return spanflow.load(version, name).model.state_dict()


def same_weights(a, b):
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def trained(out):
    return load_file(out / "bundle/model.safetensors")


@contextmanager
def on_sigint(handler):
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def ctrl_c_at_step_7(progress):
    if progress.step == 7:
        signal.raise_signal(signal.SIGINT)


def _child(connection, environment, call, kwargs, fault):
    os.environ.clear()
    os.environ.update(environment)
    if fault:
        event, pattern, number, times = fault
        seen = []

        def hook(name, arguments):
            if name == event and re.search(pattern, str(arguments)):
                seen.append(name)
                if len(seen) == times:
                    os.kill(os.getpid(), number)

        sys.addaudithook(hook)
    try:
        connection.send(call(**kwargs))
    except Exception as error:
        connection.send(error)


class Process:
    """`fault` is (audit event, pattern, signal, nth time): the process signals itself at that very point."""

    def __init__(self, call, kwargs, fault=None, **env):
        self.connection, theirs = FORKS.Pipe()
        self.process = FORKS.Process(target=_child, args=(theirs, {**os.environ, **env}, call, kwargs, fault))
        self.process.start()
        theirs.close()

    def result(self):
        assert self.connection.poll(240)
        result = self.connection.recv()
        self.process.join()
        if isinstance(result, Exception):
            raise result
        return result

    def died(self, number=signal.SIGKILL):
        self.process.join(240)
        return self.process.exitcode == -number


class Pipeline:
    """`spanflow.train` on the colours, with a model that takes a second."""

    def __init__(self, data, settings):
        self.data, self.settings = data, settings

    def arguments(self, changes=(), **options):
        return {"data": self.data, "model": "affinity", "settings": self.settings | dict(changes), **options}

    def __call__(self, changes=(), **options):
        return spanflow.train(**self.arguments(changes, **options))

    def spawn(self, changes=(), fault=None, env=(), **options):
        return Process(spanflow.train, self.arguments(changes, **options), fault, **dict(env))

    def command(self, verb="train"):
        return [verb, "--data", self.data, "--model", "affinity", *(f"--set={k}={v}" for k, v in self.settings.items())]


@pytest.fixture
def pipeline(tmp_path, quick, prefect_api, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    return Pipeline(colours(tmp_path / "labels.json"), quick)


def api(url, path, **body):
    """Ask a Prefect server."""
    response = httpx.post(f"{url}/{path}", json=body, timeout=60)
    assert response.is_success, response.text
    return response.json()


def program(name, *arguments, env=(), cwd=None):
    environment = {**os.environ, **{key: str(value) for key, value in dict(env).items()}}
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=400)


@pytest.fixture
def cli(capsys, monkeypatch):
    """The command line in this process. It gives the JSON or the text printed, or with `fails` the error."""
    from spanflow.cli.main import main

    def run(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["spanflow", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        if fails:
            assert not out and err.count("Error: ") == 1 and "Traceback" not in err, err
            return err[err.index("Error: ") :]
        return json.loads(out) if "--json" in arguments else out

    return run
