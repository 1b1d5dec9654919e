"""One process of a torchrun job. Rank 0 hands the order round, so other nodes start with no arguments:

torchrun --nnodes 2 --node-rank 1 --master-addr HEAD --nproc-per-node gpu -m spanflow.tasks.rank
"""

import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist

from spanflow.console import showing_logs
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.training import distributed
from spanflow.tasks.cache import local as cache
from spanflow.tasks.worker.execute import run_rank
from spanflow.tasks.worker.spec import TrainSpec
from spanflow.tasks.worker.torchrun import EXCHANGE


def _stop_with_launcher() -> None:
    """The launcher's end of the pipe closes however it ends, even by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    exchange = Path(os.environ[EXCHANGE]) if EXCHANGE in os.environ else None
    if distributed.rank() == 0:
        threading.Thread(target=_stop_with_launcher, daemon=True).start()
    job = distributed.broadcast_from_rank0(lambda: read_json(Path(os.environ[EXCHANGE]) / "job.json"))
    order = TrainSpec.model_validate_json(job["order"])
    try:
        with showing_logs() if distributed.rank() == 0 else nullcontext(), cache.leased():
            order.gather()
            facts = run_rank(order, Path(job["out"]), job["expects_gpu"])
    except (SpanflowError, InterruptedError) as error:
        if exchange:
            write_json(exchange / "error.json", str(error))
        sys.exit(str(error))
    if exchange and distributed.rank() == 0:
        write_json(exchange / "facts.json", facts)
    dist.barrier()  # no rank hangs up while rank 0 is still writing
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
