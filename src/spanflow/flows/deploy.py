"""Making the pools, the deployments in prefect.yaml and the dead-run automation on a Prefect server."""

import glob
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.objects import ConcurrencyOptions
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.utilities.callables import parameter_schema
from prefect.utilities.importtools import import_object
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from spanflow.data.sources import is_path
from spanflow.flows.config import SOURCES, Config
from spanflow.qa_model.errors import SpanflowError, redact

log = logging.getLogger(__name__)
_DEAD_RUNS = {
    "name": "spanflow: end dead runs",
    "description": "A run whose worker died with it would stay Running for ever, and hold its schedule's only slot.",
    "trigger": {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.id": "prefect.tag.spanflow"},
        "after": ["prefect.flow-run.heartbeat"],
        "expect": ["prefect.flow-run.*"],
        "for_each": ["prefect.resource.id"],
        "threshold": 1,
        "within": 90,
    },
    "actions": [{"type": "change-flow-run-state", "state": "CRASHED", "message": "Its heartbeat has stopped."}],
}


def deploy(config: Config | None = None, cron: str | None = None, timezone: str | None = None) -> dict[str, Any]:
    """Whatever is not given stays as it is on the server. A `config` starts the schedule."""
    for source in (each for role in SOURCES for each in (config or {}).get(role, ())):
        if redact(source) != source:
            raise SpanflowError(
                f"The login or query of {source} could hold a credential, and Prefect would store it. "
                "Put the URL in a variable on the cpu worker, and name the source env:VARIABLE."
            )
        if is_path(source) and not (Path(source).exists() or glob.has_magic(source)):
            log.warning("%s does not exist here. It must on the cpu worker.", source)
    _cron(cron or "0 0 * * *", timezone)
    specs = yaml.safe_load(Path(__file__).with_name("prefect.yaml").read_text(encoding="utf-8"))["deployments"]
    outcome: dict[str, Any] = {"pools": sorted({spec["work_pool"]["name"] for spec in specs}), "deployments": []}
    with get_client(sync_client=True) as client:
        for pool in outcome["pools"]:
            _make_pool(client, pool)
        for spec in specs:
            flow = import_object(spec["entrypoint"])
            name = f"{flow.name}/{spec['name']}"
            fields = _specified(flow, spec) | _kept(client, name, spec)
            if "schedules" in spec:
                fields |= _rescheduled(fields, spec["schedules"][0], config, cron, timezone)
                for each in fields["schedules"][:1]:
                    outcome["schedule"] = {**each.schedule.model_dump(mode="json"), "active": each.active}
            client.create_deployment(client.create_flow(flow), **fields)
            outcome["deployments"].append(name)
        if not client.read_automations_by_name(str(_DEAD_RUNS["name"])):
            client.create_automation(AutomationCore.model_validate(_DEAD_RUNS))
    return outcome


def _cron(cron: str, timezone: str | None) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        raise SpanflowError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _make_pool(client: SyncPrefectClient, name: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _schedule(spec: dict[str, Any]) -> DeploymentScheduleCreate:
    when = _cron(spec["cron"], spec["timezone"])
    return DeploymentScheduleCreate(schedule=when, active=spec["active"], slug=spec["slug"])


def _specified(flow: Any, spec: dict[str, Any]) -> dict[str, Any]:
    limit = spec.get("concurrency_limit", {})
    return {
        **{field: spec[field] for field in ("name", "entrypoint", "tags")},
        "description": flow.description.partition("\n")[0],
        "work_pool_name": spec["work_pool"]["name"],
        "job_variables": spec["work_pool"]["job_variables"],
        "pull_steps": [],
        "parameters": {},
        "parameter_openapi_schema": parameter_schema(flow).model_dump_for_openapi(),
        "enforce_parameter_schema": True,
        "schedules": list(map(_schedule, spec.get("schedules", ()))),
        "concurrency_limit": limit.get("limit"),
        "concurrency_options": ConcurrencyOptions(collision_strategy=limit["collision_strategy"]) if limit else None,
    }


def _kept(client: SyncPrefectClient, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    """What an operator may have changed on the server. Prefect would overwrite it all."""
    try:
        found = client.read_deployment_by_name(name)
    except ObjectNotFound:
        return {}
    ours, theirs, limit = spec["work_pool"]["job_variables"], found.job_variables, found.global_concurrency_limit
    fields = set(DeploymentScheduleCreate.model_fields)
    return {
        "parameters": found.parameters,
        "paused": found.paused,
        "schedules": [DeploymentScheduleCreate(**each.model_dump(include=fields)) for each in found.schedules],
        "tags": list(dict.fromkeys([*spec["tags"], *found.tags])),
        "job_variables": theirs | {"env": ours["env"] | theirs.get("env", {})},
    } | ({"concurrency_limit": limit.limit, "concurrency_options": found.concurrency_options} if limit else {})


def _rescheduled(
    fields: dict[str, Any], default: dict[str, Any], config: Config | None, cron: str | None, timezone: str | None
) -> dict[str, Any]:
    if not (config or cron or timezone):
        return {}
    if not (parameters := {"config": config} if config else fields["parameters"]):
        raise SpanflowError("The schedule has nothing to retrain yet: give --config FILE too.")
    first, *others = fields["schedules"] or [_schedule(default)]
    if cron or timezone:
        before = first.schedule if isinstance(first.schedule, CronSchedule) else _schedule(default).schedule
        assert isinstance(before, CronSchedule)
        first.schedule = _cron(cron or before.cron, timezone or before.timezone)
    first.active = True
    return {"schedules": [first, *others], "parameters": parameters, "paused": False}
