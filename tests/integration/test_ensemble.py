"""Ensembles and teachers, which both join models that have different tokenizers."""

import mlflow

import spanflow
from spanflow.qa_model.inference.answer import as_record
from spanflow.tasks.registry import tracking
from tests.support.data import UNTRAINED, article, write_squad
from tests.support.runs import TRAINED, ran

ASKED = {"question": "Which colour?", "context": "ball dern blue fist gomp."}


def test_versions_combine_into_one_that_is_registered_gated_and_served(pipeline, cli):
    pipeline(model="tiny", settings=UNTRAINED)
    pipeline(name="words")
    command = "ensemble", 1, "models:/words/1", "--data", pipeline.data, "--json"
    result = cli(*command)
    assert (result["version"], result["promoted"], result["f1"], result["seen_questions"]) == (2, True, 100, 0)
    assert ran(cli(*command)) == []
    assert cli("compare", 1, 2, "--json")["differs"]["members"] == [None, "spanflow v1, words v1"]
    with tracking.connect() as client:
        served = mlflow.pyfunc.load_model(client.get_model_version_download_uri("spanflow", "2"))
    assert served.predict(ASKED).to_dict("records") == [as_record([spanflow.load().answer(**ASKED)], 1)]
    assert "two different models" in cli("ensemble", 1, 1, "--data", pipeline.data, fails=True)
    assert "is an ensemble" in cli("train", "--from", 2, "--data", pipeline.data, fails=True)


def test_a_student_with_another_tokenizer_learns_from_its_teacher_alone_who_reads_only_once(pipeline, cli, tmp_path):
    pipeline.seed(TRAINED)
    articles = [article(number) for number in range(1000, 1100)]
    for mislabelled in articles:  # labels that teach nothing of colours
        (paragraph,) = mislabelled["paragraphs"]
        for question in paragraph["qas"]:
            question["answers"] = [{"text": paragraph["context"].split()[0]}]
    options = {"data": write_squad(tmp_path / "wrong.json", articles), "model": "tiny"}
    taught = {"train.teacher": 1, "train.teacher_weight": 1, "train.max_steps": 40, "filter.answer": 8}
    assert spanflow.train(**options, settings=taught)["stages"]["teach"] == "ran"
    scored = cli("evaluate", 2, "--data", pipeline.data, "--json")
    assert scored["f1"] > 90 and scored["seen_questions"] > 100
    again = spanflow.train(**options, settings=taught | {"train.max_steps": 2, "filter.passage": 16})
    assert (again["stages"]["teach"], again["stages"]["train"]) == ("cached", "ran")
