"""Telling people that a model was promoted or held, or that a run failed."""

import logging
from typing import Any

import httpx

from spanflow.console import muted
from spanflow.workspace import Workspace

log = logging.getLogger(__name__)


def announce(outcome: str, name: str, details: dict[str, Any]) -> None:
    """Emit a Prefect event, which automations can act on, and call the webhook."""
    from prefect.events import emit_event

    resource = {"prefect.resource.id": f"spanflow.model.{name}", "prefect.resource.name": name}
    emit_event(_event_name(outcome), resource, payload=details)
    call_webhook(outcome, name, details)


def call_webhook(outcome: str, name: str, details: dict[str, Any]) -> None:
    """POST to `SPANFLOW_WEBHOOK`, if it is set. A failure is only logged, without the address: that may be a secret."""
    webhook = Workspace().webhook
    if not webhook:
        return
    subject = f"{name} v{details['version']}" if "version" in details else name
    body = {"event": _event_name(outcome), "name": name, "text": f"{subject} {outcome}: {details['reason']}", **details}
    try:
        with muted("httpx"):
            response = httpx.post(webhook.get_secret_value(), json=body, timeout=10)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        log.warning("SPANFLOW_WEBHOOK could not be called: %s.", type(error).__name__)
        return
    if not response.is_success:
        log.warning("SPANFLOW_WEBHOOK answered %d.", response.status_code)


def _event_name(outcome: str) -> str:
    return f"spanflow.{outcome.replace(' ', '-')}"
