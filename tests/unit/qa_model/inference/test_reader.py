import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader, SpanflowError
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.inference.calibration import calibrated, uncalibrated
from spanflow.qa_model.inference.decoding import best_spans
from spanflow.qa_model.training.validation import validate
from tests.support.data import BUNDLES as FORMAT_1
from tests.support.data import READER, TINY

WHERE = "Where did Nora leave the key?"


@pytest.fixture(scope="module")
def reader():
    return Reader.from_hugging_face(READER)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=12), st.integers(1, 15))
def test_the_joint_span_is_the_best_allowed_and_later_ones_do_not_overlap(logits, longest):
    start, end = np.array(logits, float).T
    allowed = [(a, b) for a, b in combinations_with_replacement(range(len(start)), 2) if b - a < longest]
    spans = list(best_spans(start, end, "joint", longest))
    assert spans[0].logit == max(start[a] + end[b] for a, b in allowed)
    assert all(span[:2] in allowed and span.logit == start[span.first] + end[span.last] for span in spans)
    covered = [at for span in spans for at in range(span.first, span.last + 1)]
    assert len(covered) == len(set(covered))


def test_consensus_prefers_the_span_that_the_likely_ones_agree_on():
    start, end = np.full((2, 20), -30.0)
    start[0] = end[0] = 0.1  # the likeliest span stands alone
    start[[15, 16]] = end[[17, 18]] = 0  # four others overlap
    assert next(best_spans(start, end, "joint", 5))[:2] == (0, 0)
    assert next(best_spans(start, end, "consensus", 5))[:2] == (15, 18)


def test_crossed_indices_are_flipped_by_hicks_and_lost_by_two_argmaxes():
    start, end = np.array([0.0, 1, 5]), np.array([4.0, 0, 1])
    spans = {decoder: list(best_spans(start, end, decoder, 9)) for decoder in ("flip", "argmax", "joint")}
    assert spans == {"flip": [(0, 2, 9)], "argmax": [], "joint": [(2, 2, 6), (0, 0, 4), (1, 1, 1)]}


def test_an_answer_at_the_end_of_900_tokens_is_found(reader):
    context = "The weather stayed mild and nothing of note happened. " * 90 + "Nora left the key in Lisbon."
    answer = reader.answer(WHERE, context)
    assert (answer.answer, answer.end) == ("Lisbon", len(context) - 1)


@pytest.mark.parametrize("question", [" " * 1000 + WHERE, WHERE + " Please tell me." * 100])
def test_a_very_long_question_gets_an_answer(reader, question):
    assert "Lisbon" in reader.answer(question, "Nora left the key in Lisbon.").answer


@pytest.mark.parametrize("place", ["Porto  Alegre", "San\u00a0Remo", "Bogota\u0301"])
def test_the_passages_own_characters_come_back(reader, place):
    context = f"🙂\tNora  left the key in {place} last week."
    answer = reader.answer(WHERE, context)
    assert answer.answer == context[answer.start : answer.end] == place


@given(st.text(max_size=60))
def test_any_text_gives_a_slice_of_itself(context):
    answer = Reader.load(FORMAT_1 / "affinity").answer("Which colour?", context)
    assert context[answer.start : answer.end] == answer.answer == answer.answer.strip()
    assert 0 <= answer.score <= 1


@given(
    st.lists(st.lists(st.sampled_from(["red", "ball", "dern", " ", "."]), max_size=40), max_size=3), st.integers(1, 6)
)
def test_the_top_answers_start_with_the_best_fall_in_score_and_never_overlap(words, top_k):
    reader, passages = Reader.load(FORMAT_1 / "affinity"), [" ".join(each) for each in words]
    reader.reading = replace(reader.reading, window=8, overlap=4, decoder="consensus")
    answers = reader.top("Which colour?", passages, top_k)
    assert 1 <= len(answers) <= top_k and answers[0] == reader.answer("Which colour?", passages)
    assert all(a.score >= b.score for a, b in pairwise(answers))
    assert all(each.answer == (passages or [""])[each.passage][each.start : each.end] for each in answers)
    covered = [(each.passage, at) for each in answers for at in range(each.start, each.end)]
    assert len(covered) == len(set(covered))


def test_one_question_over_many_passages(reader):
    passages = ["The weather stayed mild.", "", "Nora left the key in Lisbon.", "Ben left his coat in Oslo."]
    first, *others = reader.top(WHERE, passages)
    assert (first.answer, first.passage, first.start, len(others)) == ("Lisbon", 2, 21, 2)


def test_a_model_that_abstains_says_so_first_and_then_what_it_would_have_said(reader):
    wary = Reader(reader.model, replace(reader.reading, abstain_below=1000.0))
    assert [each.answer for each in wary.top(WHERE, "Nora left the key in Lisbon.", 2)] == ["", "Lisbon"]


@pytest.mark.parametrize("architecture", ["affinity", "int8"])
def test_a_document_of_a_megabyte_is_read_to_its_end_however_slow_the_machine(architecture, monkeypatch):
    monkeypatch.setattr("nltk.redos.DEFAULT_TIMEOUT", 0.001)
    reader, text = Reader.load(FORMAT_1 / architecture), "ball dern fist gomp kund last. " * 34_000
    pages = [page for _, page in reader.window_logits(["Which colour?"], [text])]
    tokens = reader.model.tokenizer.passages([text])
    assert len(text) > 2**20 and max(len(page.starts) for page in pages) == reader.reading.window
    assert np.array_equal(np.unique(np.concatenate([page.starts for page in pages])), tokens.starts[0])


@pytest.mark.parametrize(
    ("question", "context", "top_k", "message"),
    [("Who?", ["Ada.", 3], 1, "not text"), ("Who?", "\ud83d", 1, "surrogate"), ("Who?", "Ada.", 0, "from 1 to 100")],
)
def test_what_cannot_be_asked_is_named(question, context, top_k, message):
    with pytest.raises(SpanflowError, match=message):
        Reader.load(FORMAT_1 / "affinity").top(question, context, top_k)


def test_an_empty_passage_has_no_answer_and_an_empty_question_is_refused(reader):
    assert reader.answer(WHERE, " ").answer == ""
    with pytest.raises(SpanflowError, match="Question 1 is empty"):
        reader.answer("", "Some text.")


def test_an_encoder_with_no_trained_head_is_not_a_reader():
    with pytest.raises(SpanflowError, match="not a trained question-answering model"):
        Reader.from_hugging_face(TINY)


@pytest.mark.parametrize(
    ("number", "name"),
    [(1, name) for name in ("affinity", "bilinear", "transformer", "int8")]
    + [(2, name) for name in ("ensemble", "ensemble/members/0", "ensemble/members/1")]
    + [(3, "affinity")],
)
def test_bundles_of_every_format_still_answer_as_they_did(number, name):
    folder = FORMAT_1.with_name(f"format-{number}")
    question, context, expected = json.loads((folder / "answers.json").read_text())[name]
    if name == "int8":  # format 1 fitted this calibration on top of the full model's, but applied it alone
        expected["score"] = calibrated(calibrated(uncalibrated(expected["score"], 0.5, 1.0), 0.9, 0.2), 0.5, 1.0)
    reader = Reader.load(folder / name, "cpu")
    assert vars(reader.answer(question, context)) == pytest.approx(
        {"passage": 0} | expected,
        abs=1e-2 if "int8" in reader.describe()[0] else 1e-4,  # 8-bit kernels round differently on each kind of CPU
    )


def test_a_bundle_from_a_newer_release_says_so(tmp_path):
    card = shutil.copytree(FORMAT_1 / "affinity", tmp_path / "bundle") / "spanflow.json"
    card.write_text(card.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(SpanflowError, match="from a newer spanflow"):
        Reader.load(card.parent)


@pytest.mark.parametrize("name", ["spanflow.json", "model.safetensors", "words.json", "seen.safetensors"])
def test_a_bundle_with_a_file_cut_off_says_so(tmp_path, name, cli):
    os.truncate(shutil.copytree(FORMAT_1 / "affinity", tmp_path / "bundle") / name, 20)
    assert "is damaged" in cli("ask", tmp_path / "bundle", "--question", "Who?", "--context", "Ada.", fails=True)
    with pytest.raises(SpanflowError, match="is damaged"):
        Reader.load(tmp_path / "bundle")


def test_the_trainer_and_the_reader_import_only_what_a_bare_gpu_image_has():
    code = "import sys, spanflow.qa_model.training.job; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"polars", "nltk", "pydantic", "prefect", "mlflow"} & set(loaded)


def test_passages_that_disagree_share_the_score(reader):
    passages = [f"Nora left the key in {place}." for place in ("Lisbon", "Oslo", "Turin", "Cairo")]
    validation = QuestionSet([Question("1", passages[0], WHERE, ["Lisbon"])])
    reader = Reader(reader.model, replace(validate(reader, validation)[1], calibration=(1.0, 0.0)))
    assert min(reader.answer(WHERE, passage).score for passage in passages) > 0.9
    assert sum(answer.score for answer in reader.top(WHERE, passages, 4)) <= 1
    assert reader.answer(WHERE, [passages[0], "The weather stayed mild."]).score > 0.9
