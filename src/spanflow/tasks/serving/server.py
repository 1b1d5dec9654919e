"""MLflow's scoring server around whichever version an alias names now.

A new version is loaded beside the old one and then takes its place, so no request waits for it or is dropped.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlflow.models import Model as Metadata
from mlflow.pyfunc import PyFuncModel, scoring_server

from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.registry.versions import Version
from spanflow.tasks.serving.dataframes import SIGNATURE, FrameReader

log = logging.getLogger(__name__)


class HotReloadingModel(FrameReader):
    def __init__(self, which: str, name: str, abstain: bool) -> None:
        self.which, self.name = which, name
        self.model = ModelRef.resolve(which, name)
        super().__init__(self.model.reader(abstain))

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {"model": model.label, "version": model.source.number if isinstance(model.source, Version) else None}

    def follow(self, every: float, stop: threading.Event) -> None:
        said = None
        while isinstance(self.model.source, Version) and not stop.wait(every):
            try:
                if (model := ModelRef.resolve(self.which, self.name)).label != self.model.label:
                    self.reader, self.model = model.reader(), model
                    log.info("Now serving %s.", model.label)
                said = None
            except Exception as error:  # whatever is wrong with the registry, the model in hand still answers
                if said != (said := str(error)):
                    log.warning("Still serving %s. %s", self.model.label, error)


@contextmanager
def serving_app(which: str, name: str, every: float, abstain: bool) -> Iterator[tuple[Any, HotReloadingModel]]:
    """The web application, and what answers in it."""
    follower, stop = HotReloadingModel(which, name, abstain), threading.Event()
    metadata = Metadata(signature=SIGNATURE, flavors={"python_function": {"loader_module": __name__}})
    app = scoring_server.init(PyFuncModel(metadata, follower))
    app.get("/model")(follower.describe)
    threading.Thread(target=follower.follow, args=(every, stop), daemon=True).start()
    try:
        yield app, follower
    finally:
        stop.set()
