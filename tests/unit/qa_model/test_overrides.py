"""Applying overrides to presets, and the list of settings in the docs."""

from pathlib import Path

import pytest

from spanflow import SpanflowError
from spanflow.qa_model.overrides import resolve_settings
from spanflow.qa_model.presets import PRESETS
from spanflow.qa_model.settings import Settings


@pytest.mark.parametrize("overrides", ["train.seed=7", ["train.seed=7"], {"train.seed": 7}, {"train": {"seed": 7}}])
@pytest.mark.parametrize("preset", PRESETS)
def test_an_override_in_any_form_overrides_only_its_setting(preset, overrides):
    expected = resolve_settings(preset).model_dump()
    expected["train"]["seed"] = 7
    assert resolve_settings(preset, overrides).model_dump() == expected


def test_a_cap_keeps_its_type_so_that_1_is_a_count_and_1_0_a_quantile():
    caps = resolve_settings("fast", ["filter.answer=1", "filter.passage=1.0"]).filter
    assert (type(caps.answer), type(caps.passage)) == (int, float)


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        ("fats", None, "no preset 'fats'"),
        ("fast", "train.max_step=3", "no setting 'train.max_step'. Try train.max_steps"),
        ("fast", "learning_rate=0.1", "Try train.learning_rate"),
        ("fast", "train.epochs=-1", "train.epochs cannot be -1: it should be greater than 0"),
        ("fast", "train.learning_rate=NaN", "train.learning_rate cannot be nan"),
        ("fast", "train.epochs", "stage.name=value"),
    ],
)
def test_a_bad_override_gives_an_error_that_names_it(preset, override, message):
    with pytest.raises(SpanflowError, match=message):
        resolve_settings(preset, override)


def as_in_the_docs(default):
    if default in (None, {}):
        return "none"
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    return f"`{default}`"


def test_the_docs_list_every_setting_with_its_default_and_description():
    docs = (Path(__file__).parents[3] / "docs/settings.md").read_text()
    for stage, section in Settings():
        for name, default in section:
            description = type(section).model_fields[name].description
            assert f"| `{stage}.{name}` | {as_in_the_docs(default)} | {description} |" in docs
