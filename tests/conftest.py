"""Every test gets a workspace of its own, and none sees the developer's servers or settings.

The tests in unit/ need no server. Those in integration/ start real ones, and get the marker `integration`.
"""

import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

TESTS = Path(__file__).parent
REAL_DATA = os.environ.get("SPANFLOW_TEST_DATA")
SERVER_FIXTURES = {"prefect_api", "mlflow_server", "postgres", "s3", "browser"}
# pytest-xdist hands out whole files in order. The longest go first, so that its processes end together.
LONGEST_FILES = ["test_cluster.py", "test_up.py", "test_upgrade.py", "test_faults.py"]

for name in [name for name in os.environ if name.startswith(("SPANFLOW_", "PREFECT_", "MLFLOW_", "AWS_"))]:
    if name != "SPANFLOW_TEST_DATA":  # which pytest-xdist's processes must inherit
        del os.environ[name]
_prefect_home = tempfile.TemporaryDirectory()
_python_path = [str(TESTS / "support" / "startup"), os.environ.get("PYTHONPATH")]
os.environ.update(
    PREFECT_HOME=_prefect_home.name,
    SPANFLOW_RETRY_SECONDS="[]",
    AWS_EC2_METADATA_DISABLED="true",
    OMP_NUM_THREADS="1",  # tests run several processes at once
    PYTHONPATH=os.pathsep.join(filter(None, _python_path)),
)
gc.set_threshold(200_000)  # as in support/startup/sitecustomize.py

import spanflow.workspace  # noqa: E402, F401  (switches telemetry off before Prefect and MLflow are imported)

# isort: split
import prefect.main  # noqa: E402, F401  (its log handler would otherwise keep the captured stream of one test)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
pytest_plugins = [
    "tests.support.data",
    "tests.support.cuda",
    "tests.support.servers",
    "tests.support.workspaces",
    "tests.support.runs",
]


def is_integration(item):
    return item.path.is_relative_to(TESTS / "integration")


def place_in_the_queue(item):
    if not is_integration(item):
        return len(LONGEST_FILES) + 1
    if item.path.name in LONGEST_FILES:
        return LONGEST_FILES.index(item.path.name)
    return len(LONGEST_FILES)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if is_integration(item):
            item.add_marker(pytest.mark.integration)
    items.sort(key=place_in_the_queue)


def pytest_runtest_setup(item):
    if SERVER_FIXTURES & set(item.fixturenames) and not is_integration(item):
        pytest.fail("This test needs a server or a browser, so it belongs in tests/integration.")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("CUDA is not available")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The test's workspace, which does not exist until something is written to it."""
    monkeypatch.setenv("SPANFLOW_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("SPANFLOW_TEST_DATA does not name the folder of real data")
    return Path(REAL_DATA)
