"""spanflow keeps an extractive question-answering model trained.

The public names load on first use, so that importing the package costs nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanflow.flows.local import train
    from spanflow.qa_model.documents.answers import DocumentAnswer
    from spanflow.qa_model.errors import SpanflowError
    from spanflow.qa_model.inference.answer import Answer
    from spanflow.qa_model.inference.reader import Reader
    from spanflow.tasks.commands.extract import extract
    from spanflow.tasks.documents.collection import Documents
    from spanflow.tasks.registry.model_ref import load

__all__ = ["Answer", "DocumentAnswer", "Documents", "Reader", "SpanflowError", "extract", "load", "train"]

# By default torch's threads spin while they wait for each other, which wastes most of a core that is shared.
# OpenMP reads this once, as torch is imported, so it is set before anything else.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

DEFAULT_NAME = "spanflow"  # of the model in the registry
EXTRACT_MIN_SCORE = 0.2  # by default, `extract` leaves blank an answer that scores less

_MODULES = {
    "Answer": "qa_model.inference.answer",
    "DocumentAnswer": "qa_model.documents.answers",
    "Documents": "tasks.documents.collection",
    "Reader": "qa_model.inference.reader",
    "SpanflowError": "qa_model.errors",
    "extract": "tasks.commands.extract",
    "load": "tasks.registry.model_ref",
    "train": "flows.local",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'spanflow' has no attribute {name!r}")
    return getattr(import_module(f"spanflow.{_MODULES[name]}"), name)
