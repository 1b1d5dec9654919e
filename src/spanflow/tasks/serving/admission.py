"""The bounded queue: a request gets a place and a thread, or is refused at once, and stops when its caller hangs up."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from spanflow.tasks.serving import limits
from spanflow.tasks.serving.limits import Refusal, require_at_most
from spanflow.tasks.serving.turns import Job

T = TypeVar("T")

_PLACES = {"small": limits.SMALL_REQUESTS, "large": limits.LARGE_REQUESTS}  # apart, so the large cannot take them all


class Admission:
    """The requests in hand. Its methods are called on the event loop."""

    def __init__(self) -> None:
        self.jobs: dict[str, set[Job]] = {size: set() for size in _PLACES}
        self.is_draining = False
        self._out_of_time = asyncio.Event()
        self._threads = {size: ThreadPoolExecutor(places, size) for size, places in _PLACES.items()}
        self._large_lock = threading.Lock()

    def drain(self) -> None:
        """Take no more requests, and give up on those that are not answered in time."""
        self.is_draining = True
        asyncio.get_running_loop().call_later(limits.DRAIN_SECONDS, self._out_of_time.set)

    async def run(self, request: Request, work: Callable[[bytes, Job], T]) -> T:
        """Read the request's body, and call `work` with it in a thread."""
        size = size_of(request)
        with self._place(size) as job:
            body = await _read_body(request)
            done = asyncio.wrap_future(self._threads[size].submit(work, body, job))
            hung_up = asyncio.ensure_future(request.receive())
            out_of_time = asyncio.ensure_future(self._out_of_time.wait())
            endings: list[asyncio.Future[Any]] = [done, hung_up, out_of_time]
            try:
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                if done.done():
                    return done.result()
                if hung_up.done():
                    raise ClientDisconnect
                raise Refusal(503, "The server stopped before it had the answer.")
            finally:
                for ending in endings:
                    ending.cancel()

    @contextmanager
    def _place(self, size: str) -> Iterator[Job]:
        if self.is_draining:
            raise Refusal(503, "The server is stopping.")
        if len(self.jobs[size]) >= _PLACES[size]:
            raise Refusal(503, f"The server is busy: it has its limit of {_PLACES[size]} {size} requests.")
        job = Job(self._large_lock) if size == "large" else Job()
        self.jobs[size].add(job)
        try:
            yield job
        finally:
            job.is_abandoned = True
            self.jobs[size].remove(job)


def size_of(request: Request) -> str:
    """Whether it is "small" or "large". A body that comes in chunks does not say its length, and counts as large."""
    is_small = "transfer-encoding" not in request.headers and _stated_length(request) <= limits.SMALL_BODY_BYTES
    return "small" if is_small else "large"


def _stated_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


async def _read_body(request: Request) -> bytes:
    require_at_most(limits.BODY_BYTES, _stated_length(request), "bytes")
    body = bytearray()
    try:
        async with asyncio.timeout(limits.UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                require_at_most(limits.BODY_BYTES, len(body), "bytes")
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within the limit of {limits.UPLOAD_SECONDS} seconds.") from None
    return bytes(body)
