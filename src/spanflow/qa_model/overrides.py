"""Parsing a user's overrides, such as `--set train.epochs=3`, and applying them to a preset."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from spanflow.qa_model.data.formats import Columns, columns_of
from spanflow.qa_model.data.formats.columns import LABEL_SETTINGS
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.presets import PRESETS
from spanflow.qa_model.settings import IngestSettings, Settings

# "train.epochs=3", a list of those, {"train.epochs": 3} or {"train": {"epochs": 3}}
Overrides = str | list[str] | dict[str, Any]
_COLUMNS_PREFIX = "ingest.columns."
_READING_SETTINGS = (_COLUMNS_PREFIX, *(f"ingest.{name}" for name in LABEL_SETTINGS))
_LISTS_OF_NAMES = ("ingest.no_answer", "ingest.answer_labels", "gate.slices")


def resolve_settings(preset: str, changes: Overrides | None = None) -> Settings:
    """Apply the preset and then `changes` to the default settings, and validate the result."""
    if preset not in PRESETS:
        raise _unknown_name_error("preset", preset, PRESETS)
    values = Settings().model_dump()
    known_names = []
    for stage, section in values.items():
        known_names += [f"{stage}.{field}" for field in section]
    for name, value in (PRESETS[preset] | flatten(changes)).items():
        if name in known_names:
            stage, _, field = name.partition(".")
            values[stage][field] = _as_names(value) if name in _LISTS_OF_NAMES else value
        elif name.startswith(_COLUMNS_PREFIX):
            values["ingest"]["columns"][name.removeprefix(_COLUMNS_PREFIX)] = value
        else:
            raise _unknown_name_error("setting", name, known_names)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise _invalid_value_error(error) from None


def ingest_settings(changes: Overrides | None, only: tuple[str, ...] = ("ingest.",)) -> IngestSettings:
    """The ingest settings, for a command that only reads files. An override with no prefix in `only` is an error."""
    for name in flatten(changes):
        if not name.startswith(only):
            taken = ", ".join(prefix.removesuffix(".") for prefix in only)
            raise SpanflowError(f"{name} has no effect here: this command takes only {taken} settings.")
    return resolve_settings("fast", changes).ingest


def column_overrides(changes: Overrides | None) -> Columns:
    """How the user's labels are written, for a command that takes no other settings."""
    return columns_of(ingest_settings(changes, only=_READING_SETTINGS))


def flatten(changes: Overrides | Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """Convert overrides in any of their forms to a dict with dotted names, such as {"train.epochs": 3}."""
    flat: dict[str, Any] = {}
    if isinstance(changes, Mapping):
        for name, value in changes.items():
            if isinstance(value, Mapping):
                flat |= flatten(value, prefix=f"{prefix}{name}.")
            else:
                flat[f"{prefix}{name}"] = value
        return flat

    if isinstance(changes, str):
        changes = [changes]
    for assignment in changes or []:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise SpanflowError(f"A setting is written stage.name=value, not {assignment!r}.")
        name = name.strip()
        flat |= flatten({name: parse_value(name, text)})  # the value may itself be a JSON object
    return flat


def parse_value(name: str, text: str) -> Any:
    """Parse a setting's value as JSON, or else keep it as text. A column's name is always text, even `2024`."""
    if name.startswith(_COLUMNS_PREFIX):
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return text if name in _LISTS_OF_NAMES and not isinstance(value, list) else value


def _as_names(value: Any) -> Any:
    """A list of names, from a list or from one text with commas between them. A name can look like a number."""
    if isinstance(value, str | int):
        return [name.strip() for name in str(value).split(",") if name.strip()]
    if isinstance(value, list):
        return [str(name) if isinstance(name, int) else name for name in value]
    return value


def _unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> SpanflowError:
    """An error that suggests what was meant: the name with its stage, a near spelling, the stage's names, or all."""
    known_names = list(known_names)
    stage = name.partition(".")[0]
    suggestions = (
        [known for known in known_names if known.endswith(f".{name}")]
        or get_close_matches(name, known_names, n=1, cutoff=0.85)
        or [known for known in known_names if known.startswith(f"{stage}.")]
        or known_names
    )
    lead_in = "Try" if len(suggestions) == 1 else "There are"
    return SpanflowError(f"There is no {kind} {name!r}. {lead_in} {', '.join(suggestions)}.")


def _invalid_value_error(error: ValidationError) -> SpanflowError:
    """One sentence about the first invalid setting. Pydantic reports a problem for each type that it could have."""
    problems = error.errors()
    location = problems[0]["loc"][:2]  # (stage, field)
    name = ".".join(map(str, location))
    expected = [problem["msg"].removeprefix("Input ") for problem in problems if problem["loc"][:2] == location]
    return SpanflowError(f"{name} cannot be {problems[0]['input']!r}: it {', or '.join(expected)}.")
