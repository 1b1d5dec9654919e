"""One process of a torchrun job. Rank 0 sends the others what to train, so further nodes start with no arguments:

torchrun --nnodes 2 --node-rank 1 --master-addr HEAD --nproc-per-node gpu -m spanflow.tasks.rank
"""

import os
import signal
import sys
import threading
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import torch
import torch.distributed as dist

from spanflow.console import showing_logs
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.training import distributed
from spanflow.tasks.cache.local import cache_lease
from spanflow.tasks.worker.execute import train_on_this_rank
from spanflow.tasks.worker.spec import TrainSpec
from spanflow.tasks.worker.torchrun import ERROR_FILE, EXCHANGE_VARIABLE, JOB_FILE, RESULT_FILE


def main() -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("cpu:gloo,cuda:nccl")
    else:
        dist.init_process_group("gloo")
    is_rank0 = distributed.rank() == 0
    if is_rank0:
        threading.Thread(target=_stop_with_launcher, daemon=True).start()

    job = distributed.broadcast_from_rank0(lambda: read_json(_exchange_file(JOB_FILE)))
    try:
        with showing_logs() if is_rank0 else nullcontext(), cache_lease():
            spec = TrainSpec.from_json(job["spec"])
            spec.fetch_inputs()
            result = train_on_this_rank(spec, Path(job["out"]), expects_gpu=job["expects_gpu"])
    except (SpanflowError, InterruptedError) as error:
        if EXCHANGE_VARIABLE in os.environ:  # only the launcher's node has it
            write_json(_exchange_file(ERROR_FILE), str(error))
        sys.exit(str(error))

    if is_rank0:
        write_json(_exchange_file(RESULT_FILE), asdict(result))
    dist.barrier()  # no rank hangs up while rank 0 is still writing
    dist.destroy_process_group()


def _exchange_file(name: str) -> Path:
    return Path(os.environ[EXCHANGE_VARIABLE]) / name


def _stop_with_launcher() -> None:
    """Wait for stdin to close, which it does however the launcher ends, even by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
