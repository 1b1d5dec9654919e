"""The web application behind `spanflow serve`: its paths, its token, and what every response carries."""

from __future__ import annotations

import asyncio
import hmac
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.metadata import version
from typing import TYPE_CHECKING
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.serving.admission import Admission, size_of
from spanflow.tasks.serving.feedback import Feedback, take_feedback
from spanflow.tasks.serving.following import Follower
from spanflow.tasks.serving.limits import Refusal
from spanflow.tasks.serving.metrics import Metrics
from spanflow.tasks.serving.protocol import JSON, parse_invocation, parse_json, require_media_type
from spanflow.tasks.serving.records import Outcome, answer_queries
from spanflow.tasks.serving.turns import Job

if TYPE_CHECKING:
    from spanflow.tasks.documents.collection import Documents
    from spanflow.tasks.serving.label_store import LabelStore
    from spanflow.tasks.serving.request_log import RequestLog

log = logging.getLogger(__name__)
Handler = Callable[[Request], Awaitable[Response]]

_READY_SECONDS = 5  # the model is ready if it has answered this recently, or answers a test question this soon
_HUNG_UP = 499  # nginx's status for a request that its caller abandoned
_PROMETHEUS_TEXT = "text/plain; version=0.0.4"


class App:
    """Everything that a running server holds. `router` is its ASGI application."""

    def __init__(
        self,
        follower: Follower,
        min_score: float = 0.0,
        token: str = "",
        documents: Documents | None = None,
        logs: tuple[RequestLog, LabelStore] | None = None,
    ) -> None:
        self.follower = follower
        self.min_score = min_score
        self.documents = documents
        self.logs = logs
        self.admission = Admission()
        self.metrics = Metrics()
        self._token = token.encode()
        self._last_answered = float("-inf")
        self._log_is_failing = False
        # A load balancer sends no token, and its paths say nothing of the model or the traffic.
        for_probes = {"/ping": self.ping, "/health": self.ping, "/ready": self.ready}
        to_get = {"/version": self.version, "/model": self.model, "/metrics": self.prometheus}
        to_post = {"/invocations": self.invocations, "/feedback": self.feedback}
        self.router = Router(
            [
                *(self._route("GET", path, handler, is_open=True) for path, handler in for_probes.items()),
                *(self._route("GET", path, handler) for path, handler in to_get.items()),
                *(self._route("POST", path, handler) for path, handler in to_post.items()),
            ]
        )

    async def invocations(self, request: Request) -> Response:
        def answer(body: bytes, job: Job) -> Response:
            asked = parse_invocation(body, request.headers.get("content-type", ""), self.min_score)
            served = request.state.served
            outcomes = job.run(lambda: answer_queries(served.reader, *asked, documents=self.documents))
            if outcomes:
                self._last_answered = time.monotonic()
            self.metrics.count(served.model.label, outcomes)
            self._log(request, outcomes)
            predictions = [outcome.prediction for outcome in outcomes]
            return JSONResponse({"predictions": predictions, "request_id": request.state.id, **served.describe()})

        started = time.monotonic()
        response = await self.admission.run(request, answer)
        self.metrics.seconds.labels(size_of(request)).observe(time.monotonic() - started)
        return response

    async def feedback(self, request: Request) -> Response:
        def keep(body: bytes, job: Job) -> Response:
            if not self.logs:
                raise Refusal(404, "This server keeps no feedback. Start it with --log FOLDER.")
            require_media_type(request.headers.get("content-type", ""), JSON)
            feedback = Feedback.parse(parse_json(body))
            try:
                labels = take_feedback(feedback, *self.logs)
            except OSError as error:
                log.warning("Feedback cannot be kept: %s", error)
                raise Refusal(507, f"The feedback was not kept: {error.strerror}.") from None
            self.metrics.feedback.labels(feedback.verdict).inc()
            return JSONResponse({"labels": labels})

        return await self.admission.run(request, keep)

    async def ping(self, request: Request) -> Response:
        return Response("\n", media_type=JSON)

    async def ready(self, request: Request) -> Response:
        """It goes through the queue, as a small request would."""

        def try_out(body: bytes, job: Job) -> None:
            if time.monotonic() > self._last_answered + _READY_SECONDS:
                job.run(request.state.served.try_out)
                self._last_answered = time.monotonic()

        if size_of(request) == "large":
            raise SpanflowError("/ready takes no body.")
        try:
            await asyncio.wait_for(self.admission.run(request, try_out), _READY_SECONDS)
        except (SpanflowError, ClientDisconnect):
            raise
        except Exception as error:
            raise Refusal(503, f"The model does not answer ({type(error).__name__}).") from None
        return JSONResponse({"ready": True})

    async def version(self, request: Request) -> Response:
        """That of MLflow, whose protocol this is."""
        return Response(version("mlflow"), media_type=JSON)

    async def model(self, request: Request) -> Response:
        return JSONResponse(request.state.served.describe())

    async def prometheus(self, request: Request) -> Response:
        return Response(self.metrics.render(request.state.served, self.admission), media_type=_PROMETHEUS_TEXT)

    def _log(self, request: Request, outcomes: list[Outcome]) -> None:
        """A full disk does not stop the answers."""
        if not self.logs:
            return
        try:
            self.logs[0].add(request.state.id, request.state.served.model.label, outcomes)
            self._log_is_failing = False
        except OSError as error:
            self.metrics.log_failures.inc()
            if not self._log_is_failing:
                log.warning("Requests are answered, but not logged: %s", error)
            self._log_is_failing = True

    def _route(self, method: str, path: str, handler: Handler, is_open: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            request.state.id = uuid.uuid4().hex
            request.state.served = served = self.follower.served
            has_token = self._has_token(request)
            if has_token or is_open:
                response = await _respond(handler, request)
            else:
                response = _error(401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
            response.headers["X-Request-Id"] = request.state.id
            if has_token:
                response.headers["X-Model"] = quote(served.model.label, safe=" /:")
            self.metrics.requests.labels(path, response.status_code).inc()
            return response

        return Route(path, endpoint, methods=[method])

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        return not self._token or (is_right and scheme.lower() == "bearer")


async def _respond(handler: Handler, request: Request) -> Response:
    try:
        return await handler(request)
    except ClientDisconnect:
        return Response(status_code=_HUNG_UP)
    except SpanflowError as error:
        return _error(error.status if isinstance(error, Refusal) else 400, str(error))
    except Exception as error:
        log.error("Request %s failed (%s: %s).", request.state.id, type(error).__name__, error)
        return _error(500, f"The server failed ({type(error).__name__}).")


def _error(status: int, message: str) -> Response:
    """An error in the form that MLflow's clients read."""
    code = {400: "INVALID_PARAMETER_VALUE", 413: "REQUEST_LIMIT_EXCEEDED"}.get(status, HTTPStatus(status).name)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error_code": code, "message": message}, status, headers)
