"""A model learns answers in several parts, and they survive every file that `predict` writes."""

import random

import pytest

from spanflow import Reader
from spanflow.qa_model.data.formats import read_predictions
from spanflow.qa_model.data.formats.writers import WRITERS
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.score import score
from spanflow.qa_model.inference.batch import BatchPredictor
from spanflow.tasks.commands.evaluate import evaluate_model
from spanflow.tasks.registry.model_ref import ModelRef
from tests.support.data import COLOURS, FILLER, prepare_job, run_job, write_squad

AS_PARTS = {"several_spans": "parts"}


def article(number):
    """The colour task, with one to three colours to find."""
    rng = random.Random(number)
    colours = rng.sample(COLOURS, rng.randint(1, 3))
    words = rng.choices(FILLER, k=18)
    for colour, place in zip(colours, rng.sample(range(1, 18, 3), len(colours))):
        words[place] = colour
    question = {"id": str(number), "question": "Which colours?", "answers": colours}
    return {"paragraphs": [{"context": " ".join(words), "qas": [question]}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parts")


@pytest.fixture(scope="module")
def trained(folder):
    changes = {"ingest.several_spans": "parts", "train.max_steps": 60, "train.batch_tokens": 512, "model.int8": False}
    job, _ = prepare_job(folder, "tiny", map(article, range(200)), changes)
    run_job(job, folder)
    return Reader.load(folder / "bundle"), QuestionSet.read(job.ingested / "test")


def test_all_the_parts_are_learnt(trained):
    model, test = trained
    assert test.has_parts
    assert results.summary(results.of_reader(test, model))["exact_match"] > 80


@pytest.mark.parametrize("columns", [{}, AS_PARTS])
def test_evaluating_on_a_list_of_spans_says_how_to_score_them_as_parts(trained, folder, tmp_path, caplog, columns):
    write_squad(tmp_path / "a.json", [article(number) for number in range(1000, 1010)])
    evaluate_model(ModelRef.resolve(folder / "bundle"), [str(tmp_path / "a.json")], columns)
    assert ("--set ingest.several_spans=parts" in caplog.text) == (not columns)


@pytest.mark.parametrize("ending", [".json", *WRITERS])
def test_a_file_of_predictions_scores_as_the_model_does(trained, tmp_path, ending):
    model, _ = trained
    articles = [article(number) for number in range(1000, 1010)]
    write_squad(tmp_path / "a.json", articles)
    files = [("a.json", tmp_path / "a.json")]
    predictor = BatchPredictor(files, {}, ending, top_k=1 if ending == ".json" else 2)
    predictor.validate()
    predictor.write(model, tmp_path / f"out{ending}")

    predictions = read_predictions(tmp_path / f"out{ending}")
    answers = model.answer_many(["Which colours?"] * 10, [each["paragraphs"][0]["context"] for each in articles])
    assert list(predictions.values()) == [each.texts if each.parts[1:] else each.answer for each in answers]
    assert score(files, predictions, AS_PARTS)["f1"] > 90
