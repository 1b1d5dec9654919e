import os
import subprocess
import sys

import pytest

CODE = """
import os, spanflow, torch
from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.devices import pick_device
torch.set_num_threads(8)  # as torch starts on a large host
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
pick_device("cpu")
print(thread_count(), torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="affinity and GNU OpenMP are Linux's")
def test_threads_sleep_while_they_wait_and_number_the_cores_that_may_be_used():
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment["OMP_DISPLAY_ENV"] = "VERBOSE"
    done = subprocess.run([sys.executable, "-c", CODE], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1", "1"] and "GOMP_SPINCOUNT = '0'" in done.stderr
