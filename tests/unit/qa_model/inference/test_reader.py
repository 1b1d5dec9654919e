"""`Reader`: its answers, their offsets and scores, and the input that it refuses."""

import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader, SpanflowError
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.inference.long_questions import asking_first
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training.validation import validate
from tests.support.data import BUNDLES, READER, TINY

QUESTION = "Where did Nora leave the key?"
PASSAGE = "Nora left the key in Lisbon."


@pytest.fixture(scope="module")
def reader():
    """A model that was trained on SQuAD, for tests that need the right answer."""
    return Reader.from_hugging_face(READER)


@pytest.fixture(scope="module")
def small_reader():
    """A far quicker model, for tests that hold whatever the answer."""
    return Reader.load(BUNDLES / "affinity")


def test_an_answer_at_the_end_of_900_tokens_is_found(reader):
    context = "The weather stayed mild and nothing of note happened. " * 90 + PASSAGE
    answer = reader.answer(QUESTION, context)
    assert (answer.answer, answer.end) == ("Lisbon", len(context) - 1)


@pytest.mark.parametrize(
    "question", [" " * 1000 + QUESTION, QUESTION + " Please tell me." * 100], ids=["spaces", "words"]
)
def test_a_very_long_question_gets_an_answer(reader, question):
    assert "Lisbon" in reader.answer(question, PASSAGE).answer


def test_a_question_is_read_to_its_end_or_else_refused(reader):
    preamble = "I have been reading about the history of the region, and there is one thing that I wonder about. " * 5
    passage = "The weather stayed mild. " * 70 + "Ingrid Solberg built the ferry in 1902."  # more than one window
    questions = [preamble + "Who built the ferry?", "Who built it?", preamble * 2 + "When was the ferry built?"]
    answers = reader.answer_many(questions, [passage] * 3)
    assert [answer.answer.split()[0] for answer in answers] == ["Ingrid", "Ingrid", "1902"]
    with pytest.raises(SpanflowError, match=r"Question 1 .* has 5\d\d tokens, and this model reads at most 442"):
        reader.answer(preamble * 5 + QUESTION, PASSAGE)


@pytest.mark.parametrize(
    ("question", "reordered"),
    [
        (
            "Hello to you. Who built St. Mary's in 1.5 days? Thanks",
            "Who built St. Mary's in 1.5 days? Hello to you. Thanks",
        ),
        ("Dear team\nWho is J. Solberg?\nAnd when?", "Who is J. Solberg? And when? Dear team"),
        ("你好。谁建的？", "谁建的？ 你好。"),
        ("Hello there. Name the builder.", "Hello there. Name the builder."),
    ],
)
def test_what_a_long_question_asks_is_put_first(question, reordered):
    assert asking_first(question) == reordered


@given(st.text("aS .?!。\n\r'", max_size=30))
def test_reordering_a_question_loses_nothing(question):
    assert sorted("".join(asking_first(question).split())) == sorted("".join(question.split()))


@pytest.mark.parametrize("place", ["Porto  Alegre", "San\u00a0Remo", "Bogota\u0301"])
def test_an_answer_keeps_the_spaces_and_accents_of_its_passage(reader, place):
    context = f"🙂\tNora  left the key in {place} last week."
    answer = reader.answer(QUESTION, context)
    assert answer.answer == place
    assert context[answer.start : answer.end] == place


@given(context=st.text(max_size=60).filter(str.strip))
def test_the_answer_is_a_slice_of_the_passage_for_any_text(small_reader, context):
    answer = small_reader.answer("Which colour?", context)
    assert answer.answer == context[answer.start : answer.end]
    assert answer.answer == answer.answer.strip()
    assert 0 <= answer.score <= 1


@given(
    passages=st.lists(
        st.lists(st.sampled_from(["red", "ball", "dern", " ", "."]), max_size=40).map(" ".join), max_size=3
    ).filter(lambda passages: "".join(passages).strip()),
    top_k=st.integers(1, 6),
    current=st.booleans(),
)
def test_the_top_answers_start_with_the_best_fall_in_score_and_never_overlap(small_reader, passages, top_k, current):
    config = ReaderConfig() if current else small_reader.config
    reader = Reader(small_reader.model, replace(config, window=8, overlap=4, decoder="consensus"))
    answers = reader.top("Which colour?", passages, top_k)
    assert 1 <= len(answers) <= top_k
    assert answers[0] == reader.answer("Which colour?", passages)
    assert all(earlier.score >= later.score for earlier, later in pairwise(answers))

    covered_characters = []
    for answer in answers:
        passage = passages[answer.passage]
        assert answer.answer == passage[answer.start : answer.end]
        covered_characters.extend((answer.passage, offset) for offset in range(answer.start, answer.end))
    assert len(covered_characters) == len(set(covered_characters))


def test_one_question_over_many_passages(reader):
    passages = ["The weather stayed mild.", "", PASSAGE, "Ben left his coat in Oslo."]
    best, *others = reader.top(QUESTION, passages, top_k=3)
    assert (best.answer, best.passage, best.start) == ("Lisbon", 2, 21)
    assert len(others) == 2


def test_passages_that_disagree_share_the_score(reader):
    _, config = validate(reader, QuestionSet([Question("1", PASSAGE, QUESTION, ["Lisbon"])]))
    uncalibrated_reader = Reader(reader.model, replace(config, calibration=(1.0, 0.0)))
    passages = [f"Nora left the key in {place}." for place in ("Lisbon", "Oslo", "Turin", "Cairo")]

    for passage in passages:
        assert uncalibrated_reader.answer(QUESTION, passage).score > 0.9
    assert sum(answer.score for answer in uncalibrated_reader.top(QUESTION, passages, top_k=4)) <= 1
    assert uncalibrated_reader.answer(QUESTION, [PASSAGE, "The weather stayed mild."]).score > 0.9


def test_passages_that_agree_do_not_lower_the_score(reader):
    mill = "The mill opened in 1902. It grinds rye and barley."
    others = ["Built of local stone, the mill first opened in 1902.", "Since it opened in 1902 it has drawn visitors."]
    once, twice, three = reader.answer_many(["When did the mill open?"] * 3, [mill, [mill, mill], [mill, *others]])
    assert once.answer == twice.answer == three.answer == "1902"
    assert min(twice.score, three.score) > once.score - 1e-3 > 0.9


def test_a_model_that_abstains_gives_the_empty_answer_and_then_its_best_span(reader):
    abstaining = Reader(reader.model, replace(reader.config, abstain_below=1000.0))
    assert [answer.answer for answer in abstaining.top(QUESTION, PASSAGE, top_k=2)] == ["", "Lisbon"]


@pytest.mark.parametrize("bundle", ["affinity", "int8"])
def test_a_document_of_a_megabyte_is_read_to_its_end_however_slow_the_machine(bundle, monkeypatch):
    monkeypatch.setattr("nltk.redos.DEFAULT_TIMEOUT", 0.001)  # NLTK gives up on a regular expression after this long
    reader = Reader.load(BUNDLES / bundle)
    text = "ball dern fist gomp kund last. " * 34_000
    assert len(text) > 2**20

    windows = [window for _, window in reader.window_logits(["Which colour?"], [text])]
    assert max(len(window.starts) for window in windows) == reader.config.window
    starts_read = np.unique(np.concatenate([window.starts for window in windows]))
    assert np.array_equal(starts_read, reader.model.tokenizer.passages([text]).starts[0])


@pytest.mark.parametrize(
    ("question", "context", "top_k", "message"),
    [
        ("", "Ada.", 1, "Question 1 is empty"),
        ("Who?", ["Ada.", 3], 1, "not text"),
        ("Who?", " ", 1, "The passage is empty"),
        ("Who?", [], 1, "The passage is empty"),
        ("Who?", ["", "\n"], 1, "The passage is empty"),
        ("Who?", "\ud83d", 1, "surrogate"),
        ("Who?", "Ada.", 0, "from 1 to 100"),
    ],
)
def test_bad_input_is_refused_with_the_reason(small_reader, question, context, top_k, message):
    with pytest.raises(SpanflowError, match=message):
        small_reader.top(question, context, top_k)


def test_an_encoder_with_no_trained_head_is_not_a_reader():
    with pytest.raises(SpanflowError, match="not a trained question-answering model"):
        Reader.from_hugging_face(TINY)


def test_the_trainer_and_the_reader_import_only_what_a_bare_gpu_image_has():
    code = "import sys, spanflow.qa_model.training.train; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    imported = set(process.stdout.split())
    assert "spanflow.qa_model.inference.reader" in imported
    assert not {"polars", "nltk", "pydantic", "prefect", "mlflow"} & imported
