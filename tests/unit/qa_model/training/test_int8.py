import subprocess
import sys

import numpy as np
import pytest
import torch

from spanflow import Reader, SpanflowError
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokens import Ragged
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.inference.int8_runtime import Int8Model
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.models.bert_family import FAMILIES
from spanflow.qa_model.training.int8 import quantize
from spanflow.qa_model.training.int8.graph import int8_graph
from spanflow.qa_model.training.int8.token_pruning import fit_token_pruners
from spanflow.qa_model.training.train import new_model
from tests.support.data import ENOUGH_FOR_INT8, article, prepare_job, random_encoder, run_job

ROWS = np.arange(2)
TEXTS = Ragged.of([range(5, 9), range(9, 11)]), Ragged.of([range(10, 70), range(80, 99)])
WINDOWS = Windows(*TEXTS, ROWS, ROWS, np.zeros(2, int), TEXTS[1].lengths, 64)


@pytest.mark.parametrize("family", sorted(FAMILIES))
def test_the_graph_gives_nearly_the_logits_of_the_full_model(family):
    model = Transformer(*random_encoder(family, layers=3, spread=0.2))
    with torch.no_grad():
        for parameter in model.parameters():  # biases and norms start where a mistake in them would not show
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    full = dict(model.logits(WINDOWS))
    for pruners in ({}, fit_token_pruners(model, WINDOWS)):
        for row, logits in Int8Model(int8_graph(model.network, pruners, 0.0), model.tokenizer).logits(WINDOWS):
            assert np.abs(logits - full[row]).mean() < 0.15 * full[row].std(axis=0).mean()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """It has just over the 200 validation questions that an int8 model must be checked on."""
    changes = {"ingest.validation": 0.45, "train.max_steps": 14}
    articles = [article(number, words=60) for number in range(260)]
    job, _ = prepare_job(tmp_path_factory.mktemp("job"), "tiny", articles, changes)
    return job


def test_a_checked_int8_reader_serves_and_needs_no_torch(job, tmp_path):
    result = run_job(job, tmp_path / "out")
    bundle = tmp_path / "out/bundle"
    assert result.int8_validation_f1 == result.best_validation_f1 == 100 and result.int8_cutoff > 0
    test = QuestionSet.read(job.ingested / "test")
    reader = Reader.load(bundle)
    full = Reader.load(bundle, full=True)
    assert isinstance(reader.model, Int8Model) and isinstance(full.model, Transformer)
    answers = reader.answer_many(test.texts, test.contexts)
    assert [[answer.answer] for answer in answers] == test.answers
    assert answers[:20] == list(map(reader.answer, test.texts[:20], test.contexts[:20]))
    with pytest.raises(SpanflowError, match="passage is empty"):
        reader.answer("Which colour?", " ")

    code = f"import sys, spanflow; spanflow.Reader.load({str(bundle)!r}).answer('Which?', 'red'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers"} & set(loaded)
    (bundle / "int8.onnx").write_bytes(b"cut off")
    with pytest.raises(SpanflowError, match="is damaged"):
        Reader.load(bundle)


def test_the_reader_that_serves_is_as_sure_as_it_is_right(prepared, tmp_path):
    articles = [article(number) for number in range(400)]
    for half_learnable in articles:  # the answer to its second question is an arbitrary word
        paragraph = half_learnable["paragraphs"][0]
        word = paragraph["context"].split()[len(paragraph["context"]) % 20]
        paragraph["qas"][1]["answers"] = [{"text": word}]
    job = prepared("tiny", articles, ENOUGH_FOR_INT8)
    run_job(job, tmp_path / "out")
    reader = Reader.load(tmp_path / "out/bundle")
    questions = QuestionSet.read(job.ingested / "validation")
    answers = reader.answer_many(questions.texts, questions.contexts)
    right = np.mean([[answer.answer] == gold for answer, gold in zip(answers, questions.answers)])
    assert isinstance(reader.model, Int8Model) and 0.3 < right < 0.7
    assert np.mean([answer.score for answer in answers]) == pytest.approx(right, abs=0.05)


def test_an_int8_reader_that_scores_lower_is_not_used(job, tmp_path, monkeypatch):
    untrained = new_model(job, job.settings).network
    monkeypatch.setattr(quantize, "int8_graph", lambda _, *rest: int8_graph(untrained, *rest))
    assert run_job(job, tmp_path / "out").int8_validation_f1 is None
    assert not (tmp_path / "out/bundle/int8.onnx").exists()
    assert isinstance(Reader.load(tmp_path / "out/bundle").model, Transformer)
