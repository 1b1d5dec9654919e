"""Bringing up to date a model that release 0.3.0 registered. Every step can be cut short and done again.

Such a version's files are in its run, and MLflow cannot point a version elsewhere. So the run itself is *pinned*.
`mlflow gc` spares a run if a version has the source `runs:/RUN/NAME`, and NAME is a deleted logged model of that run.
A pin is such a version, in a registered model kept for the purpose.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from spanflow.tasks.registry import tracking
from spanflow.tasks.registry.tags import HIDDEN_PREFIX, SHOWN_PREFIX, own_tags, version_tags
from spanflow.tasks.registry.versions import Version, list_versions

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PIN = "pin"  # the name of its logged model


def pin_runs(client: MlflowClient, name: str) -> None:
    """Pin each run that holds a version's files, and free those whose versions have been deleted."""
    holder = f"{name} (pinned runs)"
    pins = client.search_model_versions(f"name = '{holder}'")
    pinned = {pin.run_id for pin in pins}
    versions = {version.run_id: version for version in list_versions(name) if version.lives_in_its_run}
    for run_id, version in versions.items():
        if run_id not in pinned:
            _pin(client, version, holder)
    for pin in pins:
        if pin.run_id not in versions:
            client.delete_model_version(holder, pin.version)


def _pin(client: MlflowClient, version: Version, holder: str) -> None:
    from mlflow.exceptions import MlflowException

    experiment_id = tracking.get_or_create_experiment(client, version.name)
    run = tracking.find_run(client, version.run_id)
    if not run:
        return
    if run.info.lifecycle_stage == "deleted":  # `gc --older-than` would reach it before it reaches its pin
        client.restore_run(version.run_id)
    if "from" in run.data.params:  # for its description
        client.set_model_version_tag(version.name, str(version.number), SHOWN_PREFIX + "from", run.data.params["from"])
    with suppress(MlflowException):  # it exists
        description = f"Stops `mlflow gc` from removing the early versions of {version.name}. Keep it while they exist."
        client.create_registered_model(holder, description=description)
    logged_model = client.create_logged_model(experiment_id, _PIN, source_run_id=version.run_id)
    client.delete_logged_model(logged_model.model_id)
    client.create_model_version(holder, f"runs:/{version.run_id}/{_PIN}", version.run_id, description=str(version))


def fold_bookkeeping(client: MlflowClient, name: str) -> None:
    """Store the tags as `tags.py` does, and then delete the old ones. Release 0.3.0 cannot use the model after this."""
    from mlflow.exceptions import MlflowException

    model_tags = client.get_registered_model(name).tags
    if f"{SHOWN_PREFIX}history" in model_tags:
        client.set_registered_model_tag(name, f"{HIDDEN_PREFIX}history", own_tags(model_tags)["history"])
        with suppress(MlflowException):  # another run has done it
            client.delete_registered_model_tag(name, f"{SHOWN_PREFIX}history")
    for version in client.search_model_versions(f"name = '{name}'"):
        values = own_tags(version.tags)
        folded = version_tags(values)
        old = [tag for tag in version.tags if tag.startswith((SHOWN_PREFIX, HIDDEN_PREFIX)) and tag not in folded]
        if not old or "bundle" not in values:
            continue
        for tag, value in folded.items():
            client.set_model_version_tag(name, version.version, tag, value)
        for tag in old:
            with suppress(MlflowException):
                client.delete_model_version_tag(name, version.version, tag)
