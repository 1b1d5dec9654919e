"""Ensembles and teachers, which both join models that have different tokenizers."""

import mlflow
import numpy as np
import pytest

import spanflow
from spanflow import Reader
from spanflow.qa_model.inference.postprocess import WindowLogits, align_logits, merge_windows
from spanflow.qa_model.inference.reader import Ensemble
from spanflow.tasks.registry import tracking
from tests.support.data import BUNDLES, UNTRAINED, article, write_squad
from tests.support.runs import ran

ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


def page(spans, logits, outside=0):
    return WindowLogits(*np.array(spans).T, np.array([(outside, outside), *logits], np.float32))


def test_pieces_of_a_word_and_overlapping_windows_give_their_best_logit():
    first = page([(0, 2), (2, 4), (4, 9)], [(1, 2), (3, 1), (5, 6)], outside=7)  # the last token takes in its space
    second = page([(4, 9), (9, 10)], [(4, 8), (0, 0)], outside=-1)
    assert merge_windows([second, first]).logits.tolist() == [[-1, -1], [1, 2], [3, 1], [5, 8], [0, 0]]
    assert align_logits([first, second], np.array([0, 5, 9]), np.array([4, 9, 10])).logits[1:].tolist() == [
        [3, 2],
        [5, 8],
        [0, 0],
    ]


def test_an_ensemble_of_one_model_twice_is_that_model():
    reader, passages = Reader.load(BUNDLES / "transformer"), ["ball dern.", "", ASKED["context"]]
    twice = Ensemble([reader, reader], reader.reading).top(ASKED["question"], passages)
    assert list(map(vars, twice)) == [
        pytest.approx(vars(each), abs=1e-5) for each in reader.top(ASKED["question"], passages)
    ]


def test_versions_combine_into_one_that_is_registered_gated_and_served(pipeline, cli):
    pipeline(UNTRAINED, model="tiny", settings=UNTRAINED), pipeline(name="words")
    command = "ensemble", 1, "models:/words/1", "--data", pipeline.data, "--json"
    result = cli(*command)
    assert (result["version"], result["promoted"], result["f1"], result["seen_questions"]) == (2, True, 100, 0)
    assert ran(cli(*command)) == []
    assert cli("compare", 1, 2, "--json")["differs"]["members"] == [None, "spanflow v1, words v1"]
    with tracking.connected() as client:
        served = mlflow.pyfunc.load_model(client.get_model_version_download_uri("spanflow", "2"))
    assert served.predict(ASKED).to_dict("records") == [vars(spanflow.load().answer(**ASKED))]
    assert "two different models" in cli("ensemble", 1, 1, "--data", pipeline.data, fails=True)
    assert "is an ensemble" in cli("train", "--from", 2, "--data", pipeline.data, fails=True)


def test_a_student_with_another_tokenizer_learns_from_its_teacher_alone_who_reads_only_once(pipeline, cli, tmp_path):
    pipeline()
    articles = [article(number) for number in range(1000, 1100)]
    for paragraph in (each["paragraphs"][0] for each in articles):  # labels that teach nothing of colours
        paragraph["qas"] = [each | {"answers": [{"text": paragraph["context"][:3]}]} for each in paragraph["qas"]]
    options = {"data": write_squad(tmp_path / "wrong.json", articles), "model": "tiny"}
    taught = {"train.teacher": 1, "train.teacher_weight": 1, "train.max_steps": 40, "filter.answer": 8}
    assert spanflow.train(**options, settings=taught)["stages"]["teach"] == "ran"
    scored = cli("evaluate", 2, "--data", pipeline.data, "--json")
    assert scored["f1"] > 90 and scored["seen_questions"] > 100
    again = spanflow.train(**options, settings=taught | {"train.max_steps": 2, "filter.passage": 16})
    assert (again["stages"]["teach"], again["stages"]["train"]) == ("cached", "ran")
