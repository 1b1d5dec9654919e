"""Going on from a trained model."""

import pytest

import spanflow
from spanflow import SpanflowError
from tests.support.data import BUNDLES, UNTRAINED, colours
from tests.support.runs import TRAINED, ran


def test_it_keeps_what_the_start_knew_and_has_seen(pipeline, cli, tmp_path):
    pipeline.seed(TRAINED)
    few = colours(tmp_path / "few.json", 40, first=500)
    result = pipeline(UNTRAINED | {"gate.rule": "not_worse", "gate.min_passages": 2}, data=few, start_from="champion")
    assert (result["version"], result["from"], result["f1"]) == (2, "spanflow v1", 100)
    assert result["promoted"], "fewer questions are no loss to a model that brings the earlier ones with it"
    seen = [cli("evaluate", version, "--data", pipeline.data, "--json")["seen_questions"] for version in (1, 2)]
    assert seen[0] == seen[1] > 0


def test_a_champion_that_was_made_from_this_data_and_these_settings_ends_the_run_unchanged(pipeline, cli, tmp_path):
    pipeline.seed(UNTRAINED)
    assert ran(pipeline(UNTRAINED, start_from="champion")) == ["tokenize", "filter"]
    assert pipeline(start_from="champion")["promoted"]
    again = cli(*pipeline.command(), "--from", "champion", "--json")
    assert (again["version"], again["promoted"], ran(again)) == (2, False, [])
    assert ran(pipeline(start_from=1)) == []
    assert pipeline(start_from="champion", data=colours(tmp_path / "grown.json", 120))["version"] == 3


def test_a_hugging_face_reader_is_a_start_and_what_it_has_seen_stays_unknown(pipeline, cli, tmp_path, monkeypatch):
    pipeline.seed()
    monkeypatch.chdir(tmp_path)
    cli("export", BUNDLES / "transformer", "--out", "reader")
    as_it_is = {"train.max_steps": 0}
    first = spanflow.train(pipeline.data, start_from="hf:reader", settings=as_it_is)
    before, after = (spanflow.load(model).model.network.qa_outputs.weight for model in ("hf:reader", 1))
    assert before.equal(after)
    assert ran(spanflow.train(pipeline.data, start_from="champion", settings=as_it_is)) == []
    mixed = spanflow.train(
        pipeline.data, start_from=1, mix=colours(tmp_path / "old.json", 300, 1000), settings=UNTRAINED
    )
    assert first["unknown_data"] == mixed["unknown_data"] == [f"hf:{tmp_path / 'reader'}"]
    assert mixed["counts"]["train_questions"] == 2 * first["counts"]["train_questions"]


def test_a_start_that_is_missing_or_of_another_kind_is_named(pipeline):
    with pytest.raises(SpanflowError, match="No model named 'spanflow' is registered"):
        pipeline(start_from="champion")
    with pytest.raises(SpanflowError, match="0 only with --from"):
        pipeline({"train.max_steps": 0})
    with pytest.raises(SpanflowError, match="architecture of transformer is transformer, not affinity"):
        pipeline(start_from=BUNDLES / "transformer")
