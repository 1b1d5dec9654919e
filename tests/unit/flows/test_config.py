"""How a config file, options and settings make one `RunConfig`."""

import pytest

from spanflow import SpanflowError
from spanflow.flows.config import RunConfig, merge_config
from spanflow.flows.local import configured


def test_options_and_settings_each_change_only_themselves():
    stored = {"data": ["/labels"], "model": "tiny", "name": "faq", "train": {"epochs": 7, "seed": 3}}
    run = RunConfig.parse(merge_config(stored, {"train": {"seed": 4}}, data="sample", model=None))
    assert (run.data, run.preset, run.name) == (["sample"], "tiny", "faq")
    train = run.settings.train
    assert (train.epochs, train.seed, train.learning_rate) == (7, 4, 5e-4)


def test_squad_alone_brings_its_dev_set():
    assert [RunConfig.parse(config).eval for config in ({}, {"data": ["squad", "sample"]})] == [["squad"], []]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "data: labels\nmodel: tiny\nmodel.dropout: 0.1\ntrain:\n  learning_rate: 1e-3\n"),
        ("c.toml", 'data = "labels"\n[model]\npreset = "tiny"\ndropout = 0.1\n[train]\nlearning_rate = 1e-3\n'),
    ],
)
def test_a_configs_paths_are_relative_to_it(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    run = RunConfig.parse(configured(tmp_path / name))
    assert (run.data, run.preset) == ([str(tmp_path / "labels")], "tiny")
    assert (run.settings.model.dropout, run.settings.train.learning_rate) == (0.1, 0.001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a mapping"),
        ("a: [", "Cannot read"),
        ("dta: x", "no setting 'dta'"),
        ("name: a'b", "A model name"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SpanflowError, match=message):
        configured(tmp_path / "c.yaml")
