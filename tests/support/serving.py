"""A real server in a thread of the test's own process, and a model that reads only when it is told to."""

import threading
from contextlib import contextmanager

import httpx

from spanflow.flows.ports import listener
from spanflow.tasks.serving.server import Server, serving_app
from tests.support.data import BUNDLES
from tests.support.servers import until

MODEL = BUNDLES / "int8"
ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


class Client(httpx.Client):
    def ask(self, *records, **params):
        return self.post("/invocations", json={"dataframe_records": records, "params": params})

    def tell(self, **feedback):
        return self.post("/feedback", json=feedback)


@contextmanager
def running(model=MODEL, **options):
    """Yield a client, which also has the server's `app` and the `server` itself."""
    with listener() as socket, serving_app(str(model), "spanflow", **options) as app:
        server = Server(app.router, app.admission)
        thread = threading.Thread(target=super(Server, server).run, args=([socket],))  # the process is not tuned
        with Client(base_url=f"http://127.0.0.1:{socket.getsockname()[1]}", timeout=60, verify=False) as client:
            client.app, client.server = app, server
            thread.start()
            try:
                until(lambda: server.started, every=0.01)
                yield client
            finally:
                server.should_exit = True
                thread.join()


class Gate:
    """Holds up a shared model. `turns` has the lengths of the windows of each turn that has begun."""

    def __init__(self, shared):
        self.shared = shared
        self.scorer = shared.scorer
        self.turns = []
        self.opened = threading.Event()
        self.error = None
        shared.scorer = self

    def logits(self, windows):
        self.turns.append(windows.length.tolist())
        assert self.opened.wait(60)
        if self.error:
            raise self.error
        return self.scorer.logits(windows)

    def wait_for(self, readings):
        """Wait until a turn has begun, and so many jobs have asked for the model."""
        until(lambda: self.turns and len(self.shared._waiting) == readings, every=0.005)
