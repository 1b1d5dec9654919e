"""Length caps, and the training windows that are cut to fit them."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from spanflow import SpanflowError
from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.files import read_json
from tests.support.data import COLOURS, article

ONE_IN_TEN_LONG = [article(number, words=900 if number % 10 == 0 else 24) for number in range(100)]


def test_long_passages_are_windowed_with_the_label_in_the_right_place(prepared):
    job = prepared("bilinear", ONE_IN_TEN_LONG, {"filter.passage": 100})
    windows, labels = read_windows(job.tokenized, job.filtered, question_tokens=64)
    vocabulary = read_json(job.tokenized / "tokenizer/words.json")
    batch = windows.batch(np.arange(len(windows)))

    labelled_words = set()
    for passage, (first, _) in zip(batch.passage_of, labels):
        if first:
            word_id = batch.passages[passage][first - 1]  # labels and word ids both count from 1
            labelled_words.add(vocabulary[word_id - 1])
    assert labelled_words == set(COLOURS)

    has_answer = labels[:, 0] > 0
    assert len(set(windows.question[has_answer])) == len(QuestionSet.read(job.ingested / "train"))
    assert prepared.facts["windowed"] > 0
    assert (~has_answer).sum() == 2 * prepared.facts["windowed"]


def test_a_long_document_gives_two_answerless_windows_per_question_and_its_tokens_stay_on_disk(prepared):
    job = prepared("tiny", [article(number, words=12_000) for number in range(30)])
    arrow_bytes_before = pa.total_allocated_bytes()
    tracemalloc.start()
    windows, labels = read_windows(job.tokenized, job.filtered, question_tokens=64)
    python_bytes, _ = tracemalloc.get_traced_memory()
    arrow_bytes = pa.total_allocated_bytes() - arrow_bytes_before
    tracemalloc.stop()

    assert windows.passages.lengths.min() > 12_000
    assert (labels[:, 0] == 0).sum() == 2 * prepared.facts["kept_questions"]
    assert python_bytes + arrow_bytes < windows.passages.lengths.sum()  # in memory, each token would take four bytes


def test_training_takes_one_window_with_the_answer_and_the_likeliest_of_those_without(prepared):
    articles = [article(number, words=3000) for number in range(30)]
    for one in articles:
        one["paragraphs"][0]["context"] += " ball" * 300 + " Which colour is not said."
    job = prepared("tiny", articles)
    windows, labels = read_windows(job.tokenized, job.filtered, question_tokens=64)

    assert windows.length.max() == 256
    assert np.bincount(windows.question, weights=labels[:, 0] > 0).tolist() == [1] * prepared.facts["kept_questions"]
    is_last = windows.offset + windows.length == windows.passages.lengths[windows.passage]
    assert set(windows.question[is_last]) == set(windows.question)


def test_a_window_with_another_part_of_the_answer_is_not_taught_as_wrong(prepared):
    articles = [article(number, words=3000) for number in range(30)]
    for one in articles:
        paragraph = one["paragraphs"][0]
        paragraph["context"] += " ball" * 300 + " Which colour? Mauve."
        paragraph["qas"][0]["answers"].append({"text": "Mauve", "answer_start": len(paragraph["context"]) - 6})
    job = prepared("tiny", articles, {"ingest.several_spans": "parts"})
    windows, labels = read_windows(job.tokenized, job.filtered, question_tokens=64)

    is_last = windows.offset + windows.length == windows.passages.lengths[windows.passage]
    assert is_last.any() and labels[is_last].all()
    assert (labels[:, 0] == 0).sum() == 2 * prepared.facts["kept_questions"]


def count_questions_on_long_passages(folder):
    return sum(len(passage) > 1000 for passage in QuestionSet.read(folder).contexts)


def test_dropping_long_passages_counts_them_and_leaves_the_test_set_whole(prepared):
    job = prepared("affinity", ONE_IN_TEN_LONG)
    long_in_train = count_questions_on_long_passages(job.ingested / "train")
    assert long_in_train > 0
    assert prepared.facts["removed_by_passage_cap"] == long_in_train
    assert count_questions_on_long_passages(job.ingested / "test") > 0

    histogram = read_json(job.filtered / "histograms.json")["passage"]
    assert histogram["lengths"] == [26, 902]
    assert histogram["counts"][1] == long_in_train
    assert histogram["cap"] == 300


def test_the_answer_cap_follows_the_data_and_answers_that_fit_no_window_are_counted(prepared):
    articles = [article(number, words=80) for number in range(60)]
    for document in articles:
        paragraph = document["paragraphs"][0]
        first_45_words = " ".join(paragraph["context"].split()[:45])
        paragraph["qas"][0]["answers"] = [{"text": first_45_words, "answer_start": 0}]

    job = prepared("bilinear", articles)
    assert read_json(job.filtered / "reading.json")["answer"] == 45

    prepared("bilinear", articles, {"filter.passage": 40})
    assert prepared.facts["answer_in_no_window"] == prepared.facts["kept_questions"] > 0


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("bilinear", {"filter.passage": 50, "filter.overlap": 50}, "filter.overlap is 50"),
        ("affinity", {"filter.passage": 5}, "No training question"),
        ("tiny", {"filter.passage": 600}, "filter.passage is 600, but this encoder has room for 442"),
    ],
)
def test_an_impossible_cap_gives_an_error_that_names_it(prepared, preset, overrides, message):
    with pytest.raises(SpanflowError, match=message):
        prepared(preset, map(article, range(60)), overrides)
