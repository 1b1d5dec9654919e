from pathlib import Path

import pytest

from spanflow import SpanflowError
from spanflow.qa_model.overrides import resolve_settings
from spanflow.qa_model.presets import PRESETS
from spanflow.qa_model.settings import Settings


@pytest.mark.parametrize("changes", ["train.seed=7", ["train.seed=7"], {"train.seed": 7}, {"train": {"seed": 7}}])
@pytest.mark.parametrize("preset", PRESETS)
def test_one_change_in_any_form_leaves_the_rest_of_the_preset(preset, changes):
    expected = resolve_settings(preset).model_dump()
    expected["train"]["seed"] = 7
    assert resolve_settings(preset, changes).model_dump() == expected


def test_a_cap_is_a_count_or_a_quantile_by_how_it_is_written():
    caps = resolve_settings("fast", ["filter.answer=1", "filter.passage=1.0"]).filter
    assert (type(caps.answer), type(caps.passage)) == (int, float)


@pytest.mark.parametrize(
    ("preset", "change", "message"),
    [
        ("fats", None, "no preset 'fats'"),
        ("fast", "train.max_step=3", "no setting 'train.max_step'. Try train.max_steps"),
        ("fast", "learning_rate=0.1", "Try train.learning_rate"),
        ("fast", "train.epochs=-1", "train.epochs cannot be -1: it should be greater than 0"),
        ("fast", "train.learning_rate=NaN", "train.learning_rate cannot be nan"),
        ("fast", "train.epochs", "stage.name=value"),
    ],
)
def test_a_wrong_setting_is_named(preset, change, message):
    with pytest.raises(SpanflowError, match=message):
        resolve_settings(preset, change)


def test_the_manual_lists_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for stage, section in Settings():
        for name, value in section:
            shown = "none" if value in (None, {}) else f"`{str(value).lower() if isinstance(value, bool) else value}`"
            assert f"| `{stage}.{name}` | {shown} | {type(section).model_fields[name].description} |" in manual
