"""Runs first in every Python process that the tests start, since conftest.py puts this folder on PYTHONPATH."""

import atexit
import gc
import os
import sys
import time

# Most of these processes do little but import Prefect, MLflow and torch. That makes a million objects and frees next
# to none, so the garbage collector is told to look rarely, and not at all on the way out.
gc.set_threshold(200_000)
atexit.register(gc.freeze)


def hold_training_while_it_exists(path):
    """Make a training wait at its second checkpoint, so that a test can break something while it is half done."""
    checkpoints = 0

    def hook(event, arguments):
        nonlocal checkpoints
        if event == "os.rename" and str(arguments[1]).endswith("checkpoint.pt"):
            checkpoints += 1
            while checkpoints == 2 and os.access(path, os.F_OK):
                time.sleep(0.1)

    sys.addaudithook(hook)


if "TEST_HOLD_FILE" in os.environ:
    hold_training_while_it_exists(os.environ["TEST_HOLD_FILE"])
