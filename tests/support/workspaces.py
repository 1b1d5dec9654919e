"""Workspaces that are made once and copied for each test, since copying takes far less time than training."""

import os
import shutil
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from spanflow.tasks.registry import tracking


def relocate(folder, old_folder):
    """Change the absolute paths in the SQLite databases under `folder`, which was written as `old_folder`."""
    for path in folder.rglob("*.db"):
        with closing(sqlite3.connect(path)) as database, database:
            columns = database.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
            ).fetchall()
            for table, column in columns:
                database.execute(
                    f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new) WHERE instr("{column}", :old)',
                    {"old": str(old_folder), "new": str(folder)},
                )


def unpack_release(release, folder):
    """Unpack the workspace that this release wrote, as `home` in the folder, beside its inputs."""
    with tarfile.open(Path(__file__).parents[1] / "integration" / "workspaces" / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    relocate(folder, f"/tmp/spanflow-{release}")


def copy_workspace(source, home):
    shutil.copytree(source, home, dirs_exist_ok=True)
    relocate(home / "registry", source / "registry")


@contextmanager
def working_in(home):
    """Inside, spanflow uses this workspace alone, whatever MLflow server, store or webhook the test has set."""
    with mock.patch.dict(os.environ, SPANFLOW_HOME=str(home)):
        for name in ("MLFLOW_TRACKING_URI", "SPANFLOW_STORE", "SPANFLOW_WEBHOOK"):
            os.environ.pop(name, None)
        yield


class Templates:
    """The workspaces that sequences of runs leave behind, each made when it is first asked for."""

    def __init__(self, folder_factory):
        self.folder_factory = folder_factory
        self.made = {}

    def empty(self):
        """Return a workspace with nothing but MLflow's tables, whose migrations take longer than a training."""
        if "empty" not in self.made:
            home = self.folder_factory.mktemp("template")
            with working_in(home):
                tracking.embedded_uri()
            self.made["empty"] = home
        return self.made["empty"]

    def after(self, runs, train):
        """Return the workspace left by calling `train` with each of the settings in `runs`, in turn."""
        if not runs:
            return self.empty()
        key = repr(runs)
        if key not in self.made:
            home = self.folder_factory.mktemp("template")
            copy_workspace(self.after(runs[:-1], train), home)
            with working_in(home):
                train(runs[-1])
            self.made[key] = home
        return self.made[key]


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    return Templates(tmp_path_factory)


@pytest.fixture
def empty_registry(templates, home):
    copy_workspace(templates.empty(), home)
