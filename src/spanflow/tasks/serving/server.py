"""The server behind `spanflow serve`: MLflow's scoring server, around whichever version an alias names now."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel, scoring_server

from spanflow.qa_model.inference.answer import validate_min_score
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.serving.dataframes import FrameReader, signature

log = logging.getLogger(__name__)


class HotReloadingModel(FrameReader):
    """Follows an alias. A new version is loaded beside the old one and then replaces it, so no request has to wait."""

    def __init__(self, requested: str, name: str, abstain: bool) -> None:
        self.requested = requested
        self.name = name
        self.model = ModelRef.resolve(requested, name)
        super().__init__(self.model.reader(abstain))

    def describe(self) -> dict[str, Any]:
        model = self.model  # read once, as the polling thread may replace it
        return {"model": model.label, "version": model.version.number if model.version else None}

    def poll(self, every_seconds: float, stop: threading.Event) -> None:
        """Reload whenever the alias moves, until `stop` is set."""
        last_error = None
        while self.model.version and not stop.wait(every_seconds):
            try:
                self._reload_if_moved()
                last_error = None
            except Exception as error:  # whatever is wrong with the registry, the loaded model still answers
                if str(error) != last_error:
                    log.warning("Still serving %s. %s", self.model.label, error)
                last_error = str(error)

    def _reload_if_moved(self) -> None:
        model = ModelRef.resolve(self.requested, self.name)
        if model.label != self.model.label:
            self.reader = model.reader()
            self.model = model
            log.info("Now serving %s.", model.label)


@contextmanager
def serving_app(
    requested: str, name: str, every: float, abstain: bool, min_score: float = 0.0
) -> Iterator[tuple[Any, HotReloadingModel]]:
    """Yield the web application and the model that answers in it. The alias is checked `every` so many seconds."""
    validate_min_score(min_score)
    model = HotReloadingModel(requested, name, abstain)
    metadata = Model(signature=signature(min_score), flavors={"python_function": {"loader_module": __name__}})
    app = scoring_server.init(PyFuncModel(metadata, model))
    app.get("/model")(model.describe)
    stop = threading.Event()
    threading.Thread(target=model.poll, args=(every, stop), daemon=True).start()
    try:
        yield app, model
    finally:
        stop.set()
