"""The model that is being served, which follows its alias or number in the registry."""

import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from spanflow.qa_model.inference.reader import Reader
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.serving.turns import Job, share

log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A model and its reader. A request keeps to one of these, so it names the version that really answered it."""

    model: ModelRef
    reader: Reader

    @classmethod
    def load(cls, model: ModelRef, abstain: bool) -> Self:
        """Its first answer is its slowest, and shows that it works, so that is given before any caller's."""
        served = cls(model, share(model.reader(abstain)))
        Job().run(served.try_out)
        return served

    def try_out(self) -> None:
        self.reader.answer("Is it ready?", "It is ready.")

    def describe(self) -> dict[str, Any]:
        version = self.model.version
        return {"model": self.model.label, "version": version.number if version else None, "digest": self.model.digest}


class Follower:
    """Holds the model that MODEL names now. A new one is loaded beside the old one, so no request has to wait."""

    def __init__(self, requested: str, name: str, abstain: bool = False) -> None:
        self.requested = requested
        self.name = name
        self.served = Served.load(ModelRef.resolve(requested, name), abstain)

    def refresh(self) -> None:
        """The digest counts as well as the label: a model that is deleted and trained again reuses its numbers."""
        current = self.served.model
        if not current.version:
            return
        model = ModelRef.resolve(self.requested, self.name)
        if (model.label, model.digest) != (current.label, current.digest):
            self.served = Served.load(model, abstain=False)
            log.info("Now serving %s.", model.label)


def keep_refreshing(refresh: Callable[[], Any], what: Callable[[], str], seconds: float, stop: threading.Event) -> None:
    """Call `refresh` in the background until `stop` is set. `what` names what stays in service if that fails."""

    def poll() -> None:
        last_error = None
        while not stop.wait(seconds):
            try:
                refresh()
                last_error = None
            except Exception as error:  # whatever is wrong with its source, what is loaded still answers
                if str(error) != last_error:
                    log.warning("Still serving %s. %s", what(), error)
                last_error = str(error)

    threading.Thread(target=poll, daemon=True).start()
