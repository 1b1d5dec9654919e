"""Which requests reach a server on this machine."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from spanflow.flows.loopback import LoopbackOnly


async def greet(websocket):
    await websocket.accept()
    await websocket.send_text("hello")
    await websocket.close()


def request(headers):
    """The status of a POST, and whether a websocket opens."""
    routes = [Route("/", lambda _: PlainTextResponse("hello"), methods=["POST"]), WebSocketRoute("/events", greet)]
    with TestClient(LoopbackOnly(Starlette(routes=routes))) as client:
        status = client.post("/", headers=headers).status_code
        try:
            with client.websocket_connect("/events", headers=headers) as websocket:
                return status, websocket.receive_text() == "hello"
        except WebSocketDisconnect:
            return status, False


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "127.0.0.1:4200"},
        {"host": "[::1]:4200"},
        {"host": "LOCALHOST:4200", "origin": "http://localhost:4200"},
        {"host": "127.0.0.1:4200", "origin": "http://localhost:4200"},
    ],
)
def test_programs_and_the_servers_own_pages_are_answered(headers):
    assert request(headers) == (200, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "127.0.0.1:4200", "origin": "https://pages.example"},
        {"host": "127.0.0.1:4200", "origin": "http://localhost.example:4200"},
        {"host": "127.0.0.1:4200", "origin": "http://localhost:3000"},
        {"host": "127.0.0.1:4200", "origin": "null"},
        {"host": "127.0.0.1:4200", "origin": "http://localhost:port"},
        {"host": "pages.example:4200"},
        {"host": "pages.example:4200", "origin": "http://pages.example:4200"},
    ],
)
def test_other_pages_and_other_names_are_refused(headers):
    assert request(headers) == (403, False)
