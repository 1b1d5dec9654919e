"""What the fork server imports once, so that the runs forked from it need not."""

import importlib

for name in (
    "spanflow.flows.local",
    "spanflow.flows.pipeline",
    "spanflow.tasks.worker.execute",
    "mlflow.pyfunc",
    "mlflow.store.tracking.sqlalchemy_store",
    "matplotlib.figure",
    "nltk.tokenize",
    "torch._dynamo",
    "tests.support.runs",
):
    importlib.import_module(name)
