"""Starting torchrun for an order. Its processes run `rank.py`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json, write_json
from spanflow.tasks.worker.spec import TrainSpec

EXCHANGE = "SPANFLOW_EXCHANGE"  # a folder with the order, in which rank 0 leaves the outcome


def launch(arguments: str, order: TrainSpec, out: Path, expects_gpu: bool) -> dict[str, Any]:
    command = [sys.executable, "-m", "torch.distributed.run", *shlex.split(arguments), "-m", "spanflow.tasks.rank"]
    with tempfile.TemporaryDirectory() as name:
        exchange = Path(name)
        write_json(
            exchange / "job.json", {"order": order.model_dump_json(), "out": str(out), "expects_gpu": expects_gpu}
        )
        environment = {**os.environ, EXCHANGE: name}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.__stderr__, env=environment) as process:
            try:
                process.wait()
            except BaseException:  # cancelled: closing the pipe asks rank 0 to save a checkpoint and stop
                process.communicate()
                raise
        if (exchange / "error.json").exists():
            raise SpanflowError(read_json(exchange / "error.json"))
        if not (exchange / "facts.json").exists():
            raise SpanflowError(f"torchrun {arguments} ended with status {process.returncode}. Its output says why.")
        return read_json(exchange / "facts.json")
