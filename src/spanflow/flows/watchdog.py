"""Ends the processes of `spanflow up` if that is killed before it can: `python -m spanflow.flows.watchdog`.

It reads the ids of their process groups from stdin, which closes however `up` ends.
"""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    for group in sys.stdin.read().split():
        with suppress(ProcessLookupError):
            os.killpg(int(group), signal.SIGKILL)
