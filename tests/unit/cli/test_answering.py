"""The minimum score, long questions and extra columns, through `ask`, `predict` and `evaluate`."""

import json

import polars as pl
import pytest

from spanflow import Reader, SpanflowError
from spanflow.qa_model.inference.batch import BatchPredictor, Counts
from spanflow.tasks.cache.local import StageOutput
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.worker.inference_spec import InferenceSpec
from tests.support.data import BUNDLES, write_lines

MODEL = BUNDLES.with_name("format-4") / "affinity"
ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}
TOO_LONG = ASKED | {"question": "ball " * 600 + "Which colour?"}


def test_ask_gives_no_answer_below_the_minimum_score(cli):
    command = "ask", MODEL, "--question", ASKED["question"], "--context", ASKED["context"], "--min-score"
    best = Reader.load(MODEL).answer(**ASKED)
    assert cli(*command, best.score - 0.001, "--json")["answer"] == best.answer != ""
    assert cli(*command, 1) == f"(no answer)\nscore {best.score:.2f}, below the minimum of 1\n"


@pytest.mark.parametrize("min_score", [-0.1, 50, float("nan")])
def test_a_minimum_score_is_from_0_to_1(min_score):
    with pytest.raises(SpanflowError, match="from 0 to 1"):
        Reader.load(MODEL).answer(**ASKED, min_score=min_score)


def test_predict_counts_empty_answers_and_a_question_that_is_too_long(cli, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [ASKED, TOO_LONG, ASKED])
    out = tmp_path / "out.parquet"
    result = cli("predict", MODEL, "--data", data, "--out", out, "--min-score", 1, "--json")
    assert (result["total"], result["empty"], result["failed"]) == (3, 2, 1)
    assert result["errors"][0]["reason"] == "the question has 603 tokens, and this model reads at most 448"
    assert pl.read_parquet(out)["answer"].to_list() == ["", None, ""]


def test_another_worker_applies_the_minimum_score_and_sends_back_the_counts(tmp_path):
    write_lines(tmp_path / "in.jsonl", [ASKED, TOO_LONG])
    predictor = BatchPredictor([("in.jsonl", tmp_path / "in.jsonl")], {}, ".jsonl", min_score=1.0)
    spec = InferenceSpec.to_predict(ModelRef.resolve(MODEL), predictor, abstain=False)
    InferenceSpec.model_validate_json(spec.model_dump_json()).run()
    counts = Counts(**StageOutput.fetch(spec.result_key).metadata)
    assert (counts.total, counts.empty, counts.failed) == (2, 1, 1)


def test_evaluate_scores_a_question_that_is_too_long_as_wrong_even_if_it_has_no_answer(cli, tmp_path):
    rows = [ASKED | {"answer": "blue"}, TOO_LONG | {"is_impossible": True}]
    result = cli("evaluate", MODEL, "--data", write_lines(tmp_path / "in.jsonl", rows), "--json")
    assert (result["total"], result["no_answer_f1"], result["never_answer_f1"]) == (2, 0, 50)


def test_an_older_bundle_says_that_it_cuts_a_long_question(caplog):
    Reader.load(BUNDLES / "affinity").answer(**TOO_LONG)
    assert "reads only the first 16 tokens of a question" in caplog.text


def test_predict_carries_extra_columns_through_and_overwrites_none(cli, tmp_path):
    rows = [
        ASKED | {"team": "007", "rank": "first", "input_rank": "second"},
        ASKED | {"question": "", "team": "red", "shelf": "4"},
    ]
    data = write_lines(tmp_path / "in.jsonl", rows)
    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.csv", "--top-k", 2)
    written = pl.read_csv(tmp_path / "out.csv", infer_schema=False).fill_null("")
    assert written.select("rank", "team", "input_input_rank", "input_rank", "shelf").rows() == [
        ("1", "007", "first", "second", ""),
        ("2", "007", "first", "second", ""),
        ("", "red", "", "", "4"),
    ]
    cli("predict", MODEL, "--data", data, "--out", tmp_path / "out.jsonl")
    assert [json.loads(line)["team"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == ["007", "red"]
