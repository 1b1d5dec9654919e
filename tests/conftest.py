"""Every test gets a workspace of its own, and none sees the developer's servers or settings."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

REAL_DATA = os.environ.get("SPANFLOW_TEST_DATA")
for name in [name for name in os.environ if name.startswith(("SPANFLOW_", "PREFECT_", "MLFLOW_", "AWS_"))]:
    if name != "SPANFLOW_TEST_DATA":  # which pytest-xdist's processes must inherit
        del os.environ[name]
_prefect_home = tempfile.TemporaryDirectory()
os.environ.update(
    PREFECT_HOME=_prefect_home.name,
    SPANFLOW_RETRY_SECONDS="[]",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",  # tests run several processes at once
)

import spanflow.workspace  # noqa: E402, F401  (switches telemetry off before Prefect and MLflow are imported)

# isort: split
import prefect.main  # noqa: E402, F401  (its log handler would otherwise keep the captured stream of one test)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
pytest_plugins = ["tests.support.data", "tests.support.cuda", "tests.support.servers", "tests.support.runs"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("CUDA is not available")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("SPANFLOW_TEST_DATA does not name the folder of real data")
    return Path(REAL_DATA)
