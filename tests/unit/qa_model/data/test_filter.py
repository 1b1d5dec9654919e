import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from spanflow import SpanflowError
from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.files import read_json
from tests.support.data import COLOURS, article

MIXED = [article(number, words=900 if number % 10 == 0 else 24) for number in range(100)]


def test_long_passages_are_windowed_with_the_label_in_the_right_place(prepared):
    job = prepared("bilinear", MIXED, {"filter.passage": 100})
    windows, labels = read_windows(job.tokenized, job.filtered, 64)
    vocabulary, batch = read_json(job.tokenized / "tokenizer/words.json"), windows.batch(np.arange(len(windows)))
    labelled = {
        vocabulary[batch.passages[at][first - 1] - 1] for at, (first, _) in zip(batch.passage_of, labels) if first
    }
    assert labelled == set(COLOURS)
    assert len(set(windows.question[labels[:, 0] > 0])) == len(QuestionSet.read(job.ingested / "train"))
    assert (labels[:, 0] == 0).sum() == 2 * prepared.facts["windowed"] > 0


def test_a_paper_gives_a_few_answerless_windows_and_its_tokens_stay_on_disk(prepared):
    job = prepared("tiny", [article(number, words=12_000) for number in range(30)])
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    windows, labels = read_windows(job.tokenized, job.filtered, 64)
    held, arrow = tracemalloc.get_traced_memory()[0], pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert (labels[:, 0] == 0).sum() == 2 * prepared.facts["kept_questions"] and windows.passages.lengths.min() > 12_000
    assert held + arrow < windows.passages.lengths.sum()  # in memory, each token would take four bytes


def test_dropping_counts_what_it_removes_and_leaves_the_test_set_whole(prepared):
    job = prepared("affinity", MIXED)
    long = {
        side: sum(len(text) > 1000 for text in QuestionSet.read(job.ingested / side).contexts)
        for side in ("train", "test")
    }
    assert prepared.facts["removed_by_passage_cap"] == long["train"] > 0 < long["test"]
    histogram = read_json(job.filtered / "histograms.json")["passage"]
    assert (histogram["lengths"], histogram["counts"][1], histogram["cap"]) == ([26, 902], long["train"], 300)


def test_the_answer_cap_follows_the_data_and_unreachable_answers_are_counted(prepared):
    articles = [article(number, words=80) for number in range(60)]
    for paragraph in (each["paragraphs"][0] for each in articles):
        paragraph["qas"][0]["answers"] = [{"text": " ".join(paragraph["context"].split()[:45]), "answer_start": 0}]
    assert read_json(prepared("bilinear", articles).filtered / "reading.json")["answer"] == 45
    prepared("bilinear", articles, {"filter.passage": 40})
    assert prepared.facts["answer_in_no_window"] == prepared.facts["kept_questions"] > 0


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("bilinear", {"filter.passage": 50, "filter.overlap": 50}, "filter.overlap is 50"),
        ("affinity", {"filter.passage": 5}, "No training question"),
        ("tiny", {"filter.passage": 600}, "filter.passage is 600, but this encoder has room for 442"),
    ],
)
def test_caps_that_cannot_work_are_refused_by_name(prepared, preset, changes, message):
    with pytest.raises(SpanflowError, match=message):
        prepared(preset, map(article, range(60)), changes)
