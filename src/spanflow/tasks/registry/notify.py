"""Telling people that a model was promoted or held, or that a run failed."""

import logging
from typing import Any

import httpx

from spanflow.workspace import Workspace

log = logging.getLogger(__name__)


def _event(outcome: str) -> str:
    return f"spanflow.{outcome.replace(' ', '-')}"


def call_webhook(outcome: str, name: str, details: dict[str, Any]) -> None:
    """The address is often the credential, so it is never logged. A failure to deliver fails nothing else."""
    if not (webhook := Workspace().webhook):
        return
    subject = f"{name} v{details['version']}" if "version" in details else name
    body = {"event": _event(outcome), "name": name, "text": f"{subject} {outcome}: {details['reason']}", **details}
    try:
        status = httpx.post(webhook.get_secret_value(), json=body, timeout=10).status_code
        if status >= 300:
            log.warning("SPANFLOW_WEBHOOK answered %d.", status)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        log.warning("SPANFLOW_WEBHOOK could not be called: %s.", type(error).__name__)


def announce(outcome: str, name: str, details: dict[str, Any]) -> None:
    from prefect.events import emit_event

    resource = {"prefect.resource.id": f"spanflow.model.{name}", "prefect.resource.name": name}
    emit_event(_event(outcome), resource, payload=details)
    call_webhook(outcome, name, details)
