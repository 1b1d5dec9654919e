"""Who was champion, when and why: a log in MLflow that is also the lock on the `champion` alias.

MLflow's aliases have no compare-and-swap, but a run's parameter can be written only once. So entry N is parameter N of
the model's history run, and of two runs on any hosts that decide against the same champion, only one can write it. The
alias then follows the log, and whoever comes next finishes that if the writer died first.
"""

from __future__ import annotations

import time
import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, Field
from pydantic_core import from_json

from spanflow.qa_model.errors import SpanflowError
from spanflow.tasks.registry import tracking
from spanflow.tasks.registry import versions as registry

if TYPE_CHECKING:
    from mlflow import MlflowClient

_RUN_TAG = "spanflow.history"
_APPLIED_TAG = "spanflow.applied"  # how many entries the alias is known to reflect
_MOVING_TAG = "spanflow.moving."  # set by a writer while it moves the alias, which may then briefly be out of date
_LONGEST_ENTRY = 6000  # characters in a parameter
_LONGEST_MOVE = 600  # seconds, after which that writer is taken for dead


class HistoryEntry(BaseModel):
    outcome: Literal["promoted", "held", "rolled back"]
    version: int
    reason: str
    by: Literal["gate", "hand"] = "hand"
    case: str | None = None  # what the gate judged, so that it judges it once
    during_hold: bool = False
    flow_run: str | None = None
    delta_f1: float | None = None
    interval: tuple[float, float] | None = None
    at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])  # MLflow lets an equal value be written twice


def _new_log(client: MlflowClient, name: str) -> str:
    run_id = client.create_run(tracking.experiment(client, name), run_name="champion history").info.run_id
    client.set_terminated(run_id)
    return run_id


class History:
    def __init__(self, client: MlflowClient, name: str) -> None:
        from mlflow.exceptions import MlflowException

        self.client, self.name = client, name
        model = registry.registered_model(client, name)
        if not model or _RUN_TAG not in model.tags:
            raise SpanflowError(f"spanflow has registered no model named {name!r}.")
        self.run_id = model.tags[_RUN_TAG]
        try:
            self.read()
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            self.run_id = _new_log(client, name)  # `mlflow gc` has removed it, so a new one goes on from the alias
            client.set_registered_model_tag(name, _RUN_TAG, self.run_id)
            self.read()

    @classmethod
    def create(cls, client: MlflowClient, name: str) -> Self:
        """The model is made together with the tag that names its history, so that racing runs agree on one."""
        from mlflow.exceptions import MlflowException

        model = registry.registered_model(client, name)
        if not model or _RUN_TAG not in model.tags:
            run_id = _new_log(client, name)
            try:
                if model:
                    client.set_registered_model_tag(name, _RUN_TAG, run_id)
                else:
                    client.create_registered_model(name, {_RUN_TAG: run_id})
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                client.delete_run(run_id)
        return cls(client, name)

    def read(self) -> None:
        run = self.client.get_run(self.run_id)
        values = (value for _, value in sorted(run.data.params.items()))  # MLflow has cut off any that was too long
        self.entries = [
            HistoryEntry.model_validate(from_json(each, allow_partial="trailing-strings")) for each in values
        ]
        self.applied = int(run.data.tags.get(_APPLIED_TAG, 0))
        writers = (float(since) for tag, since in run.data.tags.items() if tag.startswith(_MOVING_TAG))
        self.moving = any(time.time() - since < _LONGEST_MOVE for since in writers)
        self.deleted = run.info.lifecycle_stage == "deleted"

    @property
    def lineage(self) -> list[int]:
        """The champion last, after those that rollbacks would return to."""
        line: list[int] = []
        for entry in self.entries:
            if entry.outcome == "rolled back":
                while line[-1] != entry.version:
                    line.pop()
            elif entry.outcome == "promoted" and line[-1:] != [entry.version]:
                line.append(entry.version)
        return line

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def hold(self) -> HistoryEntry | None:
        """The rollback that is keeping the gate shut."""
        last = next((entry for entry in reversed(self.entries) if entry.outcome != "held"), None)
        return last if last and last.outcome == "rolled back" else None

    def append(self, entry: HistoryEntry) -> bool:
        """False if someone else has written since the last read: what was decided on is then out of date."""
        from mlflow.exceptions import MlflowException

        place, text = len(self.entries), entry.model_dump_json(exclude_none=True)
        if len(text) > _LONGEST_ENTRY:
            raise SpanflowError("The reason is too long for MLflow, which keeps about 5,000 characters.")
        try:
            self.client.log_param(self.run_id, f"{place + 1:06d}", text)
        except MlflowException:
            self.read()
            if len(self.entries) == place:
                raise
        self.reconcile()
        return self.entries[place].id == entry.id

    def reconcile(self) -> None:
        """Make the alias and the log agree. An alias that someone has moved in MLflow itself is taken as meant."""
        self.read()
        if self.deleted:
            self.client.restore_run(self.run_id)
        before, moving = len(self.entries), self.moving
        alias = registry.aliases(self.name).get("champion")
        self.read()
        astray = alias is not None and alias != self.champion
        unapplied = any(entry.outcome != "held" for entry in self.entries[self.applied :])
        if unapplied or (astray and (moving or self.moving or len(self.entries) != before)):
            self._move_alias()
        elif alias and astray:
            self.append(HistoryEntry(outcome="promoted", version=alias, reason="the alias was moved in MLflow"))

    def _move_alias(self) -> None:
        mark, applied = _MOVING_TAG + uuid.uuid4().hex[:12], 0
        self.client.set_tag(self.run_id, mark, str(time.time()))
        while applied != len(self.entries):
            applied = len(self.entries)
            self.client.set_registered_model_alias(self.name, "champion", str(self.champion))
            self.read()
        self.client.set_tag(self.run_id, _APPLIED_TAG, str(applied))
        self.client.delete_tag(self.run_id, mark)
