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
from typing import NamedTuple

import pytest
from safetensors.torch import load_file

import spanflow
from spanflow.tasks.registry import tracking
from spanflow.workspace import Workspace
from tests.support.data import colours
from tests.support.servers import HTTP
from tests.support.workspaces import copy_workspace

# Forked from a process that has done the imports, a run starts in a moment.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preload"])
STAGES = ["download", "ingest", "tokenize", "filter", "train", "evaluate", "register", "promote"]
TRAINED = {}  # no change to the settings of `pipeline`, whose model then scores 100


def ran(result):
    """Return the stages of a run that were not cached."""
    return [stage for stage, state in result["stages"].items() if state == "ran"]


def weights(version, name="spanflow"):
    return spanflow.load(version, name).model.state_dict()


def same_weights(a, b):
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def trained(out):
    """Return the weights that a training has written to the folder `out`."""
    return load_file(out / "bundle/model.safetensors")


@contextmanager
def on_sigint(handler):
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def ctrl_c_at_step_7(state):
    if state.step == 7:
        signal.raise_signal(signal.SIGINT)


class Fault(NamedTuple):
    """A signal that a process sends itself at the nth audit event of this name whose arguments match the pattern."""

    event: str
    pattern: str
    signal_number: int = signal.SIGKILL
    nth: int = 1


def _arm(fault):
    matches = 0

    def hook(event, arguments):
        nonlocal matches
        if event == fault.event and re.search(fault.pattern, str(arguments)):
            matches += 1
            if matches == fault.nth:
                os.kill(os.getpid(), fault.signal_number)

    sys.addaudithook(hook)


def _run_in_child(connection, environment, function, kwargs, fault):
    os.environ.clear()
    os.environ.update(environment)
    if fault:
        _arm(Fault(*fault))
    try:
        connection.send(function(**kwargs))
    except Exception as error:
        connection.send(error)


class Process:
    """A call of `function(**kwargs)` in another process, which starts at once and may meet a `Fault`."""

    def __init__(self, function, kwargs, fault=None, **env):
        self.connection, child_end = FORKS.Pipe()
        arguments = (child_end, {**os.environ, **env}, function, kwargs, fault)
        self.process = FORKS.Process(target=_run_in_child, args=arguments)
        self.process.start()
        child_end.close()

    def result(self):
        assert self.connection.poll(240)
        result = self.connection.recv()
        self.process.join()
        if isinstance(result, Exception):
            raise result
        return result

    def died(self, signal_number=signal.SIGKILL):
        self.process.join(240)
        return self.process.exitcode == -signal_number


class Pipeline:
    """`spanflow.train` on the colours, with a model that takes a second. `changes` are laid over its settings."""

    def __init__(self, data, settings, templates=None):
        self.data = data
        self.settings = settings
        self.templates = templates

    def arguments(self, changes=(), **options):
        return {"data": self.data, "model": "affinity", "settings": self.settings | dict(changes), **options}

    def __call__(self, changes=(), **options):
        """Run it in this process. A new workspace is given MLflow's tables ready made."""
        if self.templates and not tracking.registry_exists():
            self.seed()
        return spanflow.train(**self.arguments(changes, **options))

    def seed(self, *runs):
        """Fill a new workspace as running with each of these changes in turn would, by copying a template."""
        copy_workspace(self.templates.after(runs, train=self), Workspace().home)

    def spawn(self, changes=(), fault=None, env=(), **options):
        """Start it in another process, with nothing ready made."""
        return Process(spanflow.train, self.arguments(changes, **options), fault, **dict(env))

    def command(self, verb="train"):
        """Return the arguments that say the same on the command line."""
        settings = [f"--set={name}={value}" for name, value in self.settings.items()]
        return [verb, "--data", self.data, "--model", "affinity", *settings]


@pytest.fixture
def pipeline(tmp_path, quick, prefect_api, templates, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    return Pipeline(colours(tmp_path / "labels.json"), quick, templates)


def api(url, path, **body):
    """Post to a Prefect server, and return its reply."""
    response = HTTP.post(f"{url}/{path}", json=body)
    assert response.is_success, response.text
    return response.json()


def program(name, *arguments, env=(), cwd=None):
    """Run a program of this virtual environment to its end."""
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
