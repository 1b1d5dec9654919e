"""The work of `spanflow deploy`: making the work pools, the deployments and one automation on a Prefect server."""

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
from spanflow.flows.config import SOURCE_OPTIONS, Config
from spanflow.qa_model.errors import SpanflowError, has_credentials

log = logging.getLogger(__name__)
_DEPLOYMENTS_FILE = Path(__file__).with_name("prefect.yaml")
_DEFAULT_CRON = "0 3 * * 1"
_DEAD_RUN_AUTOMATION = {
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
    """Create or update everything in prefect.yaml. A `config` says what the schedule retrains, and starts it.

    Whatever is not given stays as it is on the server, along with what an operator has changed there.
    """
    _check_sources(config or {})
    _cron_schedule(cron or _DEFAULT_CRON, timezone)  # a mistake in either is found before anything is changed
    deployments = yaml.safe_load(_DEPLOYMENTS_FILE.read_text(encoding="utf-8"))["deployments"]
    pools = sorted({deployment["work_pool"]["name"] for deployment in deployments})
    summary: dict[str, Any] = {"pools": pools, "deployments": []}
    with get_client(sync_client=True) as client:
        for pool in pools:
            _create_pool(client, pool)

        for deployment in deployments:
            flow = import_object(deployment["entrypoint"])
            name = f"{flow.name}/{deployment['name']}"
            fields = _fields_from_file(flow, deployment) | _fields_from_server(client, name, deployment)
            if "schedules" in deployment:
                if config or cron or timezone:
                    fields |= _schedule_fields(fields, config=config, cron=cron, timezone=timezone)
                if fields["schedules"]:
                    first = fields["schedules"][0]
                    summary["schedule"] = {**first.schedule.model_dump(mode="json"), "active": first.active}
            client.create_deployment(client.create_flow(flow), **fields)
            summary["deployments"].append(name)

        automation = AutomationCore.model_validate(_DEAD_RUN_AUTOMATION)
        if not client.read_automations_by_name(automation.name):
            client.create_automation(automation)
    return summary


def stored_parameters(name: str) -> dict[str, Any]:
    """A step of prefect.yaml, which hands `prefect deploy` the config that it would otherwise erase."""
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        return {"config": None} | client.read_deployment_by_name(name).parameters
    return {"config": None}


def _check_sources(config: Config) -> None:
    for option in SOURCE_OPTIONS:
        for source in config.get(option, []):
            if has_credentials(source):
                raise SpanflowError(
                    f"The login or query of {source} could hold a credential, and Prefect would store it. "
                    "Put the URL in a variable on the cpu worker, and name the source env:VARIABLE.",
                    address=source,
                )
            if is_path(source) and not Path(source).exists() and not glob.has_magic(source):
                log.warning("%s does not exist here. It must on the cpu worker.", source)


def _create_pool(client: SyncPrefectClient, name: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=name, type="process", base_job_template=template))


def _fields_from_file(flow: Any, deployment: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `create_deployment` for one deployment of prefect.yaml."""
    fields = {
        "name": deployment["name"],
        "entrypoint": deployment["entrypoint"],
        "tags": deployment["tags"],
        "description": flow.description.partition("\n")[0],
        "work_pool_name": deployment["work_pool"]["name"],
        "job_variables": deployment["work_pool"]["job_variables"],
        "pull_steps": [],
        "parameters": {},
        "parameter_openapi_schema": parameter_schema(flow).model_dump_for_openapi(),
        "enforce_parameter_schema": True,
        "schedules": [_default_schedule()] if "schedules" in deployment else [],
    }
    concurrency = deployment.get("concurrency_limit")
    if concurrency:
        fields["concurrency_limit"] = concurrency["limit"]
        fields["concurrency_options"] = ConcurrencyOptions(collision_strategy=concurrency["collision_strategy"])
    return fields


def _fields_from_server(client: SyncPrefectClient, name: str, deployment: dict[str, Any]) -> dict[str, Any]:
    """The arguments that keep what an operator may have changed on the server, which Prefect would overwrite."""
    try:
        existing = client.read_deployment_by_name(name)
    except ObjectNotFound:
        return {}
    environment = deployment["work_pool"]["job_variables"]["env"] | existing.job_variables.get("env", {})
    schedule_fields = set(DeploymentScheduleCreate.model_fields)
    schedules = [schedule.model_dump(include=schedule_fields) for schedule in existing.schedules]
    fields = {
        "parameters": existing.parameters,
        "paused": existing.paused,
        "work_pool_name": existing.work_pool_name or deployment["work_pool"]["name"],
        "work_queue_name": existing.work_queue_name,
        "schedules": [DeploymentScheduleCreate(**schedule) for schedule in schedules],
        "tags": list(dict.fromkeys([*deployment["tags"], *existing.tags])),
        "job_variables": existing.job_variables | {"env": environment},
    }
    if existing.global_concurrency_limit:
        fields["concurrency_limit"] = existing.global_concurrency_limit.limit
        fields["concurrency_options"] = existing.concurrency_options
    return fields


def _schedule_fields(
    fields: dict[str, Any],
    *,
    config: Config | None,
    cron: str | None,
    timezone: str | None,
) -> dict[str, Any]:
    """The arguments that start the deployment's first schedule, with whichever of the three were given."""
    parameters = {"config": config} if config else fields["parameters"]
    if not any(parameters.values()):
        raise SpanflowError("The schedule has nothing to retrain yet: give --config FILE too.")
    default = _default_schedule()
    first, *others = fields["schedules"] or [default]
    if cron or timezone:
        current = first.schedule if isinstance(first.schedule, CronSchedule) else default.schedule
        assert isinstance(current, CronSchedule)
        first.schedule = _cron_schedule(cron or current.cron, timezone or current.timezone)
    first.active = True
    return {"schedules": [first, *others], "parameters": parameters, "paused": False}


def _default_schedule() -> DeploymentScheduleCreate:
    """It is paused until there is a config to retrain."""
    return DeploymentScheduleCreate(schedule=_cron_schedule(_DEFAULT_CRON, "UTC"), active=False, slug="retrain")


def _cron_schedule(cron: str, timezone: str | None) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        raise SpanflowError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
