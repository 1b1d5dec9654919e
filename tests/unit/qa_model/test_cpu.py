"""The number of CPU threads, and how they wait."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, spanflow, torch
from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.devices import pick_device
torch.set_num_threads(8)  # as torch starts on a large host
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
pick_device("cpu")
print(thread_count(), torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="affinity and GNU OpenMP are Linux's")
def test_thread_count_follows_cpu_affinity_and_idle_threads_do_not_spin():
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment["OMP_DISPLAY_ENV"] = "VERBOSE"
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", "1"]
    assert "GOMP_SPINCOUNT = '0'" in result.stderr
