"""A user's changes to the settings, in any of their forms, laid over a preset."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.presets import PRESETS
from spanflow.qa_model.settings import IngestSettings, Settings

# "train.epochs=3", a list of those, {"train.epochs": 3} or {"train": {"epochs": 3}}
Overrides = str | list[str] | dict[str, Any]


def flatten(changes: Overrides | Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """Any form of changes as {"train.epochs": 3}."""
    flat: dict[str, Any] = {}
    if isinstance(changes, Mapping):
        for name, value in changes.items():
            flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
        return flat
    for change in [changes] if isinstance(changes, str) else changes or []:
        name, equals, text = change.partition("=")
        if not equals:
            raise SpanflowError(f"A setting is written stage.name=value, not {change!r}.")
        flat |= flatten({name.strip(): parse_value(name.strip(), text)})
    return flat


def parse_value(name: str, text: str) -> Any:
    try:
        return text if name.startswith("ingest.columns.") else json.loads(text)
    except ValueError:
        return text


def _unknown(kind: str, name: str, known: Iterable[str]) -> SpanflowError:
    known = list(known)
    stage = name.partition(".")[0] + "."
    near = [each for each in known if each.endswith(f".{name}")] or get_close_matches(name, known, 1, 0.85)
    near = near or [each for each in known if each.startswith(stage)] or known
    return SpanflowError(f"There is no {kind} {name!r}. {'Try' if len(near) == 1 else 'There are'} {', '.join(near)}.")


def ingest_settings(changes: Overrides | None, only: str = "ingest") -> IngestSettings:
    """For commands that only read files, to which no other setting applies."""
    if others := [name for name in flatten(changes) if not name.startswith(f"{only}.")]:
        raise SpanflowError(f"{others[0]} has no effect here: this command takes only {only} settings.")
    return resolve_settings("fast", changes).ingest


def columns(changes: Overrides | None) -> dict[Any, str]:
    return ingest_settings(changes, only="ingest.columns").columns


def resolve_settings(preset: str, changes: Overrides | None = None) -> Settings:
    if preset not in PRESETS:
        raise _unknown("preset", preset, PRESETS)
    values = Settings().model_dump()
    known = [f"{stage}.{name}" for stage, section in values.items() for name in section]
    for name, value in {**PRESETS[preset], **flatten(changes)}.items():
        stage, _, field = name.partition(".")
        if name in known:
            values[stage][field] = value
        elif name.startswith("ingest.columns."):
            values["ingest"]["columns"][field.partition(".")[2]] = value
        else:
            raise _unknown("setting", name, known)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        name = ".".join(map(str, problems[0]["loc"][:2]))
        expected = ", or ".join(
            p["msg"].removeprefix("Input ") for p in problems if p["loc"][:2] == problems[0]["loc"][:2]
        )
        raise SpanflowError(f"{name} cannot be {problems[0]['input']!r}: it {expected}.") from None
