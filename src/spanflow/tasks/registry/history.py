"""The history of a model's champion: who it was, when and why. It is a log in MLflow, and also the lock on the alias.

MLflow's aliases have no compare-and-swap, but a run's param can be written only once. So entry N of the log is param N
of a run kept for the purpose. Of two runs on any hosts that decide against the same champion, only one can write it.
The `champion` alias then follows the log, and if the writer dies before moving it, the next caller finishes the move.

Each entry is also copied to a tag of the registered model. If `mlflow gc` removes the run, the log is made again from
those.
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
from spanflow.tasks.registry.tags import HIDDEN_PREFIX, own_tags
from spanflow.tasks.registry.versions import find_registered_model, get_aliases, list_versions

if TYPE_CHECKING:
    from mlflow import MlflowClient

_RUN_TAG = "history"  # on the registered model: the id of the run that holds the log
_COPY_TAG_PREFIX = "entry."  # on the registered model
_APPLIED_TAG = "spanflow.applied"  # on that run: how many entries the alias is known to reflect
_MOVING_TAG_PREFIX = "spanflow.moving."  # set by a writer while it moves the alias, which may then be out of date
_MAX_ENTRY_LENGTH = 6000  # the characters that MLflow keeps of a param
_MAX_COPY_LENGTH = 5000  # and of a registered model's tag
_MAX_MOVE_SECONDS = 600  # after which that writer is taken for dead


def _short_id() -> str:
    return uuid.uuid4().hex[:12]


class HistoryEntry(BaseModel):
    """One decision about a version, by the gate or by a person."""

    outcome: Literal["promoted", "held", "rolled back"]
    version: int
    reason: str
    by: Literal["gate", "hand"] = "hand"
    case: str | None = None  # a digest of the version, test set and rules, so that the gate judges them only once
    during_hold: bool = False  # such an entry neither starts nor lifts a hold
    flow_run: str | None = None
    delta_f1: float | None = None
    interval: tuple[float, float] | None = None
    against: int | None = None  # the champion that the gate compared it with
    test_set: str | None = None  # the digest of the questions that `champion_scores` are on
    champion_scores: dict[str, float] | None = None
    at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    id: str = Field(default_factory=_short_id)  # makes entries differ, as MLflow lets an equal value be written twice

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.model_validate(from_json(text, allow_partial="trailing-strings"))  # MLflow cuts off a long one

    def to_text(self, max_length: int | None = None) -> str:
        """As JSON, with its reason cut short if it would not fit."""
        text = self.model_dump_json(exclude_none=True)
        if max_length and len(text) > max_length:
            return self.model_copy(update={"reason": self.reason[: max_length - len(text)]}).to_text()
        return text


class History:
    """The log of one registered model, as it was when last read."""

    def __init__(self, client: MlflowClient, name: str) -> None:
        self.client = client
        self.name = tracking.check_name(name)
        model = find_registered_model(client, name)
        tags = own_tags(model.tags) if model else {}
        if _RUN_TAG not in tags:
            raise SpanflowError(f"spanflow has registered no model named {name!r}.")
        self.run_id = tags[_RUN_TAG]
        self._copies = {tag: text for tag, text in sorted(tags.items()) if tag.startswith(_COPY_TAG_PREFIX)}
        if not tracking.find_run(client, self.run_id):
            self._rebuild()
        self.read()

    def _rebuild(self) -> None:
        """Make a new log from the copies. The model names it only once it is whole."""
        self.run_id = _create_log_run(self.client, self.name)
        for tag, text in self._copies.items():
            self.client.log_param(self.run_id, tag.removeprefix(_COPY_TAG_PREFIX), text)
        self.client.set_tag(self.run_id, _APPLIED_TAG, str(len(self._copies)))
        self.client.set_registered_model_tag(self.name, HIDDEN_PREFIX + _RUN_TAG, self.run_id)

    @classmethod
    def create(cls, client: MlflowClient, name: str) -> Self:
        """Make the registered model and its log, unless they exist.

        The model is made together with the tag that names its log, so that racing runs agree on one.
        """
        from mlflow.exceptions import MlflowException

        model = find_registered_model(client, name)
        if not model or _RUN_TAG not in own_tags(model.tags):
            run_id = _create_log_run(client, name)
            try:
                if model:
                    client.set_registered_model_tag(name, HIDDEN_PREFIX + _RUN_TAG, run_id)
                else:
                    client.create_registered_model(name, tags={HIDDEN_PREFIX + _RUN_TAG: run_id})
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                client.delete_run(run_id)
        return cls(client, name)

    def read(self) -> None:
        run = self.client.get_run(self.run_id)
        self.entries = [HistoryEntry.from_text(text) for _, text in sorted(run.data.params.items())]
        self._applied_entries = int(run.data.tags.get(_APPLIED_TAG, 0))
        move_starts = [float(value) for tag, value in run.data.tags.items() if tag.startswith(_MOVING_TAG_PREFIX)]
        self._alias_is_moving = any(time.time() - start < _MAX_MOVE_SECONDS for start in move_starts)
        self._run_is_deleted = run.info.lifecycle_stage == "deleted"

    @property
    def lineage(self) -> list[int]:
        """The versions that rollbacks would return to, oldest first, and last the champion."""
        champions: list[int] = []
        for entry in self.entries:
            if entry.outcome == "rolled back":
                while champions[-1] != entry.version:
                    champions.pop()
            elif entry.outcome == "promoted" and champions[-1:] != [entry.version]:
                champions.append(entry.version)
        return champions

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def hold(self) -> HistoryEntry | None:
        """The rollback that is stopping automatic promotion, if no promotion by hand has followed it."""
        moves = [entry for entry in self.entries if entry.outcome != "held" and not entry.during_hold]
        if moves and moves[-1].outcome == "rolled back":
            return moves[-1]
        return None

    def remaining_champions(self) -> list[int]:
        """The `lineage`, without the versions that have been deleted in MLflow."""
        existing = {version.number for version in list_versions(self.name)}
        return [number for number in self.lineage if number in existing]

    def replace_deleted_champion(self) -> None:
        """If the champion has been deleted in MLflow, make the last one that remains stand in."""
        while self.champion and "champion" not in get_aliases(self.name):
            remaining = self.remaining_champions()
            if not remaining or remaining[-1] == self.champion:
                return
            reason = f"it stands in for version {self.champion}, which was deleted"
            self.append(
                HistoryEntry(
                    outcome="promoted", version=remaining[-1], reason=reason, by="gate", during_hold=bool(self.hold)
                )
            )

    def append(self, entry: HistoryEntry) -> bool:
        """Add the entry, and move the alias to match.

        Return False if someone else has written since the last read. The caller must then decide again.
        """
        from mlflow.exceptions import MlflowException

        text = entry.to_text()
        if len(text) > _MAX_ENTRY_LENGTH:
            raise SpanflowError("The reason is too long for MLflow, which keeps about 5,000 characters.")
        index = len(self.entries)
        try:
            self.client.log_param(self.run_id, _key(index), text)
        except MlflowException:
            self.read()
            if len(self.entries) == index:  # nobody else wrote it, so this is a real failure
                raise
        self.reconcile()
        return self.entries[index].id == entry.id

    def reconcile(self) -> None:
        """Make the alias and the log agree. An alias that someone has moved in MLflow itself is taken as meant."""
        self.read()
        if self._run_is_deleted:
            self.client.restore_run(self.run_id)

        # The log is read on both sides of the alias, to tell another writer at work from a move by hand.
        entries_before = len(self.entries)
        was_moving = self._alias_is_moving
        alias = get_aliases(self.name).get("champion")
        self.read()
        other_writer = was_moving or self._alias_is_moving or len(self.entries) != entries_before

        disagrees = alias is not None and alias != self.champion
        has_unapplied_move = any(entry.outcome != "held" for entry in self.entries[self._applied_entries :])
        if has_unapplied_move or (disagrees and other_writer):
            self._move_alias()
        elif alias and disagrees:
            self.append(HistoryEntry(outcome="promoted", version=alias, reason="the alias was moved in MLflow"))
        self.copy_entries()

    def copy_entries(self) -> None:
        """Copy to the registered model the entries that it lacks."""
        for index, entry in enumerate(self.entries):
            tag = _COPY_TAG_PREFIX + _key(index)
            if tag not in self._copies:
                text = entry.to_text(_MAX_COPY_LENGTH)
                self.client.set_registered_model_tag(self.name, HIDDEN_PREFIX + tag, text)
                self._copies[tag] = text

    def _move_alias(self) -> None:
        """Point the alias at the log's champion, again and again until no new entry has come meanwhile."""
        moving_tag = _MOVING_TAG_PREFIX + _short_id()
        self.client.set_tag(self.run_id, moving_tag, str(time.time()))
        applied = 0
        while applied != len(self.entries):
            applied = len(self.entries)
            self.client.set_registered_model_alias(self.name, "champion", str(self.champion))
            self.read()
        self.client.set_tag(self.run_id, _APPLIED_TAG, str(applied))
        self.client.delete_tag(self.run_id, moving_tag)


def _key(index: int) -> str:
    return f"{index + 1:06d}"


def _create_log_run(client: MlflowClient, name: str) -> str:
    run = client.create_run(tracking.get_or_create_experiment(client, name), run_name="champion history")
    client.set_terminated(run.info.run_id)
    return run.info.run_id
