"""Finding a Prefect server for one command, or starting one on a thread of the command's own process.

Prefect's own temporary server is not used. It is a second process, which imports Prefect again, outlives a kill -9, and
can lose the last task states when it stops.
"""

import contextvars
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import httpx

from spanflow.flows.ports import HOST, listener
from spanflow.qa_model.errors import SpanflowError, is_full, require_room, writing_in
from spanflow.workspace import Workspace


@contextmanager
def prefect_server() -> Iterator[str | None]:
    """Inside, flows report to PREFECT_API_URL, or to `spanflow up` if it is running, or else to an embedded server.

    Yield the server's address, or None for the embedded one.
    """
    workspace = Workspace()
    address = workspace.address("PREFECT_API_URL")
    if "PREFECT_API_URL" not in os.environ:  # Prefect reads its home as it is imported, so this comes first
        workspace.prefect_home.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("PREFECT_HOME", str(workspace.prefect_home))
    room = nullcontext() if "PREFECT_API_URL" in os.environ else _with_room(workspace.prefect_home)
    with room, _existing_server(address) if address else _embedded_server(workspace):
        yield address


@contextmanager
def _with_room(folder: Path) -> Iterator[None]:
    """A server whose disk is full tells its client only that it has failed, so look at the disk itself."""
    require_room(folder)
    try:
        with writing_in(folder):
            yield
    except Exception:
        require_room(folder)
        raise


@contextmanager
def _existing_server(address: str) -> Iterator[None]:
    from prefect import get_client, settings

    try:
        with settings.temporary_settings({settings.PREFECT_API_URL: address}), _quiet_prefect():
            with get_client(sync_client=True) as client:
                client.hello()
            yield
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0]
        message = f"The Prefect server at {address} (PREFECT_API_URL) does not answer: {cause}"
        raise SpanflowError(message, address=address) from None


@contextmanager
def _embedded_server(workspace: Workspace) -> Iterator[None]:
    from prefect import settings

    with listener() as server_socket:
        port = server_socket.getsockname()[1]
        database = workspace.prefect_home / "prefect.db"
        overrides: dict[Any, Any] = {
            settings.PREFECT_API_URL: f"http://{HOST}:{port}/api",
            settings.PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{database}",
            settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
        }
        with (
            settings.temporary_settings(overrides),
            _quiet_when_full(workspace.prefect_home),
            _server_thread(server_socket, workspace),
            _quiet_prefect(),
        ):
            yield


@contextmanager
def _quiet_prefect() -> Iterator[None]:
    """Keep Prefect's log lines off the terminal, and on the way out send the server all that is still queued."""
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
def _quiet_when_full(folder: Path) -> Iterator[None]:
    """Once its disk is full, the server would print a traceback for every request, and its client another."""
    from prefect.logging.configuration import setup_logging

    def has_room(record: logging.LogRecord) -> bool:
        return not is_full(folder)

    setup_logging()
    handlers = [*logging.getLogger().handlers, *logging.getLogger("uvicorn").handlers]
    for handler in handlers:
        handler.addFilter(has_room)
    reports_lost_lines = logging.raiseExceptions
    logging.raiseExceptions = False
    try:
        yield
    finally:
        logging.raiseExceptions = reports_lost_lines
        for handler in handlers:
            handler.removeFilter(has_room)


@contextmanager
def _server_thread(server_socket: socket.socket, workspace: Workspace) -> Iterator[None]:
    import uvicorn
    from prefect.server.api.server import create_app

    from spanflow.flows.loopback import LoopbackOnly

    app = LoopbackOnly(create_app(ephemeral=True, ignore_cache=True))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2))
    context = contextvars.copy_context()  # it holds Prefect's settings
    thread = threading.Thread(target=context.run, args=(server.run, [server_socket]), daemon=True)
    with workspace.lock("prefect"):  # two first runs would both migrate the database
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.02)
    if not server.started:
        raise SpanflowError(f"The embedded Prefect server did not start. Its files are in {workspace.prefect_home}.")
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(timeout=10)
