"""The scores that show how a model abstains, and the curve of precision against coverage."""

import json

import polars as pl
import pytest

from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.metrics import ABSTENTION_SCORES, describe_abstention
from tests.support.data import write_lines

PASSAGE = "The red ferry left Oslo."
GOLDS = {"a": ["red ferry"], "b": ["Oslo"], "c": [], "d": [], "e": []}
PREDICTIONS = {"a": "ferry", "b": "", "c": "", "d": "Oslo", "e": ""}
EXPECTED = {"answer_rate": 40, "has_answer_f1": 100 / 3, "no_answer_f1": 200 / 3, "never_answer_f1": 60}


def table(golds=GOLDS, predictions=PREDICTIONS):
    questions = QuestionSet([Question(name, PASSAGE, f"What is {name}?", texts) for name, texts in golds.items()])
    return results.of_predictions(questions, predictions)


def test_a_summary_has_them_and_so_has_a_table_from_release_0_3():
    summary = results.summary(table())
    assert {name: summary[name] for name in ABSTENTION_SCORES} == pytest.approx(EXPECTED)
    assert results.summary(table().drop("has_answer", "score_estimates")) == summary


def test_never_answering_scores_what_empty_predictions_do():
    golds = GOLDS | {"f": ["The"]}  # the official script takes this for no answer
    silent = table(golds, dict.fromkeys(golds, ""))
    assert results.summary(table(golds))["never_answer_f1"] == pytest.approx(results.summary(silent)["f1"])


def test_data_of_one_kind_only():
    assert not set(ABSTENTION_SCORES) & set(results.summary(table({"a": ["ferry"]})))
    summary = results.summary(table({"c": []}))
    assert summary["has_answer_f1"] is None
    assert "100.0 on those without an answer" in describe_abstention(summary)


def test_score_shows_them(cli, tmp_path):
    rows = [
        {"id": name, "question": f"What is {name}?", "context": PASSAGE, "answers": texts, "is_impossible": not texts}
        for name, texts in GOLDS.items()
    ]
    gold = write_lines(tmp_path / "gold.jsonl", rows)
    predictions = tmp_path / "predictions.json"
    predictions.write_text(json.dumps(PREDICTIONS))
    result = cli("score", gold, predictions, "--json")
    assert {name: result[name] for name in ABSTENTION_SCORES} == pytest.approx(EXPECTED)
    assert (
        "It answers 40.0% of the questions. F1 is 33.3 on those with an answer and 66.7 on those without. "
        "Never answering would score 60.00."
    ) in cli("score", gold, predictions)


def test_precision_against_coverage_counts_answers_only_and_takes_ties_together():
    predictions = {"a": "red ferry", "b": "Oslo", "c": "", "d": "Oslo", "e": "ferry"}
    scored = table(predictions=predictions).with_columns(score=pl.Series([0.9, 0.5, 0.99, 0.5, 0.1]))
    curve = results.precision_coverage(scored)
    assert curve["min_score"].to_list() == [0.9, 0.5, 0.1]
    assert curve["coverage"].to_list() == [20, 60, 80]
    assert curve["precision"].to_list() == pytest.approx([100, 200 / 3, 50])
    assert results.precision_coverage(table()).is_empty()
