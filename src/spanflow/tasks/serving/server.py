"""Starting the server behind `spanflow serve`, keeping it up to date, and stopping it."""

import os
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from spanflow.qa_model.inference.answer import validate_min_score
from spanflow.tasks.serving import limits
from spanflow.tasks.serving.admission import Admission
from spanflow.tasks.serving.app import App
from spanflow.tasks.serving.following import Follower, keep_refreshing
from spanflow.tasks.serving.label_store import LabelStore
from spanflow.tasks.serving.log_files import make_private_folder
from spanflow.tasks.serving.request_log import RequestLog

_DOCUMENTS_SECONDS = 30  # between looks at the documents, unless the alias is checked less often than that
_SWITCH_SECONDS = 0.0005


@contextmanager
def serving_app(
    model: str,
    name: str,
    every: float = 5,
    abstain: bool = False,
    min_score: float = 0.0,
    token: str = "",
    docs: Sequence[str] = (),
    log: Path | None = None,
    log_bytes: int = 10**9,
) -> Iterator[App]:
    """Yield the application. Within the block, the alias is checked `every` so many seconds."""
    validate_min_score(min_score)
    logs = None
    if log:
        make_private_folder(log)
        logs = RequestLog(log / "requests", log_bytes), LabelStore(log / "feedback")
    follower = Follower(model, name, abstain)
    stop = threading.Event()
    documents = None
    if docs:
        from spanflow.tasks.documents.collection import Documents

        documents = Documents(docs)
        keep_refreshing(documents.refresh, lambda: "the documents as they were", max(every, _DOCUMENTS_SECONDS), stop)
    keep_refreshing(follower.refresh, lambda: follower.served.model.label, every, stop)
    try:
        yield App(follower, min_score, token, documents, logs)
    finally:
        stop.set()


class Server(uvicorn.Server):
    """When told to stop, it answers the requests in hand for as long as the limit allows, and refuses what is left."""

    def __init__(self, app: ASGIApp, admission: Admission) -> None:
        patience = limits.DRAIN_SECONDS + 1  # after which a caller that is slow to send or to read is cut off
        super().__init__(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=patience))
        self.admission = admission

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        # In the tokenizer's own pool of threads, a small request would queue behind the rows of a large one.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        # torch gives up the interpreter at each operation, and would wait Python's usual 5 ms to get it back.
        sys.setswitchinterval(_SWITCH_SECONDS)
        super().run(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.admission.drain()
        await super().shutdown(sockets)
