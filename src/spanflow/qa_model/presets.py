"""Named values of the settings, and how a user's changes are laid over them."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.settings import IngestSettings, Settings

# "train.epochs=3", a list of those, {"train.epochs": 3} or {"train": {"epochs": 3}}
Changes = str | list[str] | dict[str, Any]

_REPORTS = {"train.learning_rate": 1e-3, "train.weight_decay": 0.0, "train.warmup": 0.0, "train.decay": "none"}
_WORDS = {**_REPORTS, "train.batch_tokens": 4096, "train.validation_questions": 5000, "train.validate_every": 10_000}

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"model.encoder": "google/bert_uncased_L-2_H-128_A-2", "train.learning_rate": 5e-4},
    "fast": {},
    "accurate": {
        "model.encoder": "FacebookAI/roberta-base",
        "model.dropout": 0.1,
        "model.train_embeddings": True,
        "model.int8": False,
        "train.learning_rate": 3e-5,
        "train.batch_tokens": 6144,
    },
    "bilinear": {
        **_WORDS,
        "model.architecture": "bilinear",
        "model.dropout": 0.15,
        "model.decoder": "flip",
        "filter.passage": 750,
        "train.mask": "after_loss",
        "train.clip": None,
        "train.epochs": 3,
    },
    "affinity": {
        **_WORDS,
        "model.architecture": "affinity",
        "model.decoder": "joint",  # two argmaxes cost this model a third of its F1
        "filter.passage": 300,
        "filter.question": 25,
        "filter.long_passages": "drop",
        "train.clip": 5.0,
        "train.batch_tokens": 8192,
        "train.learning_rate": 3e-3,
        "train.epochs": 3,
    },
    "coattention": {
        **_WORDS,
        "model.architecture": "coattention",
        "model.tokenizer": "fine",
        "model.bidirectional": True,
        "model.match": True,
        "model.hidden": 64,
        "model.layers": 2,
        "model.pool": 2,
        "train.clip": 5.0,
        "train.learning_rate": 4e-3,
        "train.warmup": 0.03,
        "train.decay": "linear",
        "train.epochs": 4,
    },
}


def dotted(changes: Changes | Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """Any form of changes as {"train.epochs": 3}."""
    flat: dict[str, Any] = {}
    if isinstance(changes, Mapping):
        for name, value in changes.items():
            flat |= dotted(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
        return flat
    for change in [changes] if isinstance(changes, str) else changes or []:
        name, equals, text = change.partition("=")
        if not equals:
            raise SpanflowError(f"A setting is written stage.name=value, not {change!r}.")
        flat |= dotted({name.strip(): value_of(name.strip(), text)})
    return flat


def value_of(name: str, text: str) -> Any:
    try:
        return text if name.startswith("ingest.columns.") else json.loads(text)
    except ValueError:
        return text


def _unknown(kind: str, name: str, known: Iterable[str]) -> SpanflowError:
    known = list(known)
    stage = name.partition(".")[0] + "."
    near = get_close_matches(name, known, 1, 0.85) or [each for each in known if each.startswith(stage)] or known
    return SpanflowError(f"There is no {kind} {name!r}. {'Try' if len(near) == 1 else 'There are'} {', '.join(near)}.")


def ingest_settings(changes: Changes | None, only: str = "ingest") -> IngestSettings:
    """For commands that only read files, to which no other setting applies."""
    if others := [name for name in dotted(changes) if not name.startswith(f"{only}.")]:
        raise SpanflowError(f"{others[0]} has no effect here: this command takes only {only} settings.")
    return resolve("fast", changes).ingest


def columns(changes: Changes | None) -> dict[Any, str]:
    return ingest_settings(changes, only="ingest.columns").columns


def resolve(preset: str, changes: Changes | None = None) -> Settings:
    if preset not in PRESETS:
        raise _unknown("preset", preset, PRESETS)
    values = Settings().model_dump()
    known = [f"{stage}.{name}" for stage, section in values.items() for name in section]
    for name, value in {**PRESETS[preset], **dotted(changes)}.items():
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
