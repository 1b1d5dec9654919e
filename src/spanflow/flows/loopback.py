"""Keeping web pages away from the servers that spanflow starts on this machine.

Listening on loopback keeps other machines out, but not the user's own browser: any page that it opens can send requests
there, and Prefect's workers run whatever a deployment names. A browser gives such a request away by its `Origin`
header, or, if the page's own name has been pointed at loopback, by its `Host` header.
"""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_REFUSAL = "This server answers only programs on its own machine, and its own pages. Call it as localhost or 127.0.0.1."


class LoopbackOnly:
    """ASGI middleware that refuses a request unless it is from a program, or from one of the server's own pages."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_local(Headers(scope=scope)):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(_REFUSAL, status_code=403)(scope, receive, send)


def _is_local(headers: Headers) -> bool:
    """A page opened as localhost calls its server as 127.0.0.1, so the two names need only agree in their port."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}")
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        return host.hostname in LOOPBACK_NAMES and origin.hostname in LOOPBACK_NAMES and origin.port == host.port
    except ValueError:
        return False
