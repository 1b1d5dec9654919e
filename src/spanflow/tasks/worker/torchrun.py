"""Starting torchrun for a training. Each of its processes runs `tasks/rank.py`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.training.result import TrainingResult
from spanflow.tasks.worker.spec import TrainSpec

# The launcher and its ranks exchange these files, in the folder that this environment variable names.
EXCHANGE_VARIABLE = "SPANFLOW_EXCHANGE"
JOB_FILE = "job.json"
RESULT_FILE = "result.json"
ERROR_FILE = "error.json"


def launch(arguments: str, spec: TrainSpec, out: Path, expects_gpu: bool) -> TrainingResult:
    """Run `torchrun ARGUMENTS` to its end."""
    command = [sys.executable, "-m", "torch.distributed.run", *shlex.split(arguments), "-m", "spanflow.tasks.rank"]
    with tempfile.TemporaryDirectory() as scratch:
        exchange = Path(scratch)
        write_json(exchange / JOB_FILE, {"spec": spec.to_json(), "out": str(out), "expects_gpu": expects_gpu})
        environment = {**os.environ, EXCHANGE_VARIABLE: scratch}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.__stderr__, env=environment) as process:
            try:
                process.wait()
            except BaseException:  # cancelled: closing the pipe asks rank 0 to save a checkpoint and stop
                process.communicate()
                raise
        if (exchange / ERROR_FILE).exists():
            raise SpanflowError(read_json(exchange / ERROR_FILE))
        if not (exchange / RESULT_FILE).exists():
            raise SpanflowError(f"torchrun {arguments} ended with status {process.returncode}. Its output says why.")
        return TrainingResult(**read_json(exchange / RESULT_FILE))
