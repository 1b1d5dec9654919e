"""A Prefect server for one command, on a thread of its process.

Prefect's own temporary server is a second process, which imports Prefect again, outlives a kill -9, and can lose the
last task states when it stops.
"""

import contextvars
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from spanflow.flows.ports import HOST, listener
from spanflow.qa_model.errors import SpanflowError
from spanflow.workspace import Workspace


@contextmanager
def prefect_server() -> Iterator[str | None]:
    """Inside, flows report to PREFECT_API_URL, or to the local stack, or else (None) to a server started here."""
    workspace = Workspace()
    address = workspace.address("PREFECT_API_URL")
    if "PREFECT_API_URL" not in os.environ:
        (workspace.home / "prefect").mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("PREFECT_HOME", str(workspace.home / "prefect"))
    from prefect import get_client, settings

    if address:
        try:
            with settings.temporary_settings({settings.PREFECT_API_URL: address}), _quiet():
                with get_client(sync_client=True) as client:
                    client.hello()
                yield address
        except httpx.HTTPError as error:
            cause = str(error).partition("\n")[0]
            raise SpanflowError(f"The Prefect server at {address} (PREFECT_API_URL) does not answer: {cause}") from None
        return
    with listener() as listening:
        database = workspace.home / "prefect" / "prefect.db"
        here: dict[Any, Any] = {
            settings.PREFECT_API_URL: f"http://{HOST}:{listening.getsockname()[1]}/api",
            settings.PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{database}",
            settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
        }
        with settings.temporary_settings(here), _serving(listening, workspace), _quiet():
            yield None


@contextmanager
def _quiet() -> Iterator[None]:
    """Prefect's lines go to its server only, as spanflow says the same more briefly. All are sent before it stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for queue in (EventsWorker, APILogWorker):  # each would warn of the items that it is still sending
        logging.getLogger(queue.__name__).setLevel(logging.ERROR)
    logger = logging.getLogger("prefect")
    silent = logging.NullHandler()
    logger.addHandler(silent)
    logger.propagate = False
    try:
        yield
    finally:
        EventsWorker.drain_all(timeout=10)
        APILogWorker.drain_all(timeout=10)
        logger.removeHandler(silent)
        logger.propagate = True


@contextmanager
def _serving(listening: socket.socket, workspace: Workspace) -> Iterator[None]:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, ignore_cache=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2))
    thread = threading.Thread(target=contextvars.copy_context().run, args=(server.run, [listening]), daemon=True)
    with workspace.lock("prefect"):  # two first runs would both migrate the database
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.02)
    if not server.started:
        raise SpanflowError(
            f"The embedded Prefect server did not start. Its files are in {workspace.home / 'prefect'}."
        )
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(timeout=10)
