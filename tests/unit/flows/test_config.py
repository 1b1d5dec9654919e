import logging

import pytest

from spanflow import SpanflowError
from spanflow.flows.config import RunConfig, merge_config
from spanflow.flows.local import configured


def test_options_and_settings_each_change_only_themselves():
    stored = {"data": ["/labels"], "model": "tiny", "name": "faq", "train": {"epochs": 7, "seed": 3}}
    request = RunConfig.parse(merge_config(stored, {"train": {"seed": 4}}, data="sample", model=None))
    assert (request.data, request.preset, request.name) == (["sample"], "tiny", "faq")
    assert (request.settings.train.epochs, request.settings.train.seed, request.settings.train.learning_rate) == (
        7,
        4,
        5e-4,
    )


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
    request = RunConfig.parse(configured(tmp_path / name))
    assert (request.data, request.preset) == ([str(tmp_path / "labels")], "tiny")
    assert (request.settings.model.dropout, request.settings.train.learning_rate) == (0.1, 0.001)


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


def test_python_callers_see_the_stages_and_get_their_logging_back(pipeline, capsys):
    logger = logging.getLogger("spanflow")
    pipeline()
    assert "register: spanflow v1." in capsys.readouterr().err
    assert logger.propagate and not logger.handlers
