"""Small inputs, and models that train on them in a second."""

import json
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from spanflow.data.catalogue import SAMPLE

BUNDLES = Path(__file__).parents[1] / "unit/qa_model/inference/bundles/format-1"
READER = "distilbert/distilbert-base-cased-distilled-squad"
TINY = "google/bert_uncased_L-2_H-128_A-2"
FILLER = [a + b for a in ("ba", "de", "fi", "go", "ku", "la", "mo", "ne") for b in ("ll", "rn", "st", "mp", "nd", "sk")]
COLOURS = ["red", "blue", "green", "amber", "violet", "grey"]
ENOUGH_FOR_INT8 = {"ingest.validation": 0.3, "train.max_steps": 30}  # with 400 articles and `tiny`
UNTRAINED = {"train.max_steps": 1, "train.learning_rate": 1e-7}


def article(number, words=24):
    """A SQuAD article of the colour task, which any model learns in a few steps: find the one colour in nonsense."""
    rng = random.Random(number)
    text = rng.choices(FILLER, k=words)
    colour = rng.choice(COLOURS)
    text.insert(rng.randrange(words), colour)
    context = " ".join(text) + "."
    answers = [{"text": colour, "answer_start": context.index(colour)}]
    qas = [
        {"id": f"{number}-0", "question": "Which colour?", "answers": answers},
        {"id": f"{number}-1", "question": "What is the colour?", "answers": answers},
    ]
    return {"title": f"Article {number}", "paragraphs": [{"context": context, "qas": qas}]}


def write_squad(path, articles):
    path.write_text(json.dumps({"data": list(articles)}))
    return str(path)


def colours(path, count=100, first=0):
    """Write a SQuAD file of the colour task."""
    return write_squad(path, map(article, range(first, first + count)))


def write_lines(path, records):
    """Write JSON lines. A record that is a string is written as it is."""
    lines = [record if isinstance(record, str) else json.dumps(record) for record in records]
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def sample_articles():
    return json.loads(SAMPLE.read_bytes())["data"]


@cache
def tiny_tokenizer():
    from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
    from spanflow.qa_model.hub import revision_of

    return SubwordTokenizer.from_encoder(TINY, revision_of(TINY))


def random_encoder(family, layers=2, spread=0.5):
    """A small untrained network of that family, and a tokenizer. `spread` is the deviation of its weights."""
    import torch
    from transformers import AutoConfig, AutoModelForQuestionAnswering

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2, "intermediate_size": 32}
    if family == "modernbert":
        sizes["local_attention"] = 8  # shorter than the test's sequences
    config = AutoConfig.for_model(family, **sizes, initializer_range=spread)
    network = AutoModelForQuestionAnswering.from_config(config).eval()
    return network, tiny_tokenizer()


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    """A file of random word vectors in GloVe's format, in which the colours stand out."""
    from spanflow.qa_model.data.text import words

    rng = np.random.default_rng(0)
    vocabulary = dict.fromkeys([*FILLER, *COLOURS, *words(json.dumps(sample_articles()))])
    lines = []
    for word in vocabulary:
        vector = rng.normal(loc=2 if word in COLOURS else 0, size=12)
        lines.append(" ".join([word, *(f"{x:.3f}" for x in vector)]))
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    write_lines(path, lines)
    return path


@pytest.fixture(scope="session")
def quick(vectors):
    """Settings for `affinity` under which it learns the colours."""
    return {
        "model.vectors": str(vectors),
        "model.hidden": 8,
        "train.epochs": 8,
        "train.max_steps": 40,
        "train.learning_rate": 0.03,
    }


def prepare_job(folder, preset, articles, changes=None, *, vectors=None, only=None):
    """Prepare SQuAD `articles` in `folder`, and return the job and the filter stage's counts.

    With `only`, those training questions alone are both the training and the validation split.
    """
    from benchmarks.prepared_data import ingest_files, job_in, tokenize_and_filter
    from spanflow.qa_model.data.questions import QuestionSet

    job = job_in(folder, preset, changes)
    write_squad(folder / "data.json", articles)
    ingest_files(job, folder / "data.json")
    if only:
        questions = QuestionSet.read(job.ingested / "train").take(only)
        questions.write(job.ingested / "train")
        questions.write(job.ingested / "validation")
    return job, tokenize_and_filter(job, vectors)


@pytest.fixture
def prepared(tmp_path_factory, vectors):
    """A function that prepares articles and returns the job. Its `facts` are the filter's counts of the last call."""

    def prepare(preset, articles, changes=None, only=None):
        folder = tmp_path_factory.mktemp("job")
        job, prepare.facts = prepare_job(folder, preset, articles, changes, vectors=vectors, only=only)
        return job

    return prepare


@pytest.fixture(scope="session")
def tiny_job(tmp_path_factory):
    """The colour task, prepared for `tiny` with dropout. Tests share it, so they must not change its files."""
    articles = map(article, range(100))
    job, _ = prepare_job(tmp_path_factory.mktemp("job"), "tiny", articles, {"model.dropout": 0.1})
    return job


@pytest.fixture(scope="session")
def affinity_job(tmp_path_factory, vectors, quick):
    """Like `tiny_job`, for `affinity` with the `quick` settings."""
    articles = map(article, range(100))
    changes = quick | {"model.dropout": 0.2}
    job, _ = prepare_job(tmp_path_factory.mktemp("job"), "affinity", articles, changes, vectors=vectors)
    return job


def run_job(job, out, on_step=None, device="cpu", prune_thresholds=(), init_from=None, **train_settings):
    """Train into `out`, where the checkpoint also goes, so that a second call resumes the first."""
    import torch

    from spanflow.qa_model.training.checkpoint import Checkpoint
    from spanflow.qa_model.training.train import train_model

    train = job.settings.train.model_copy(update=train_settings)
    return train_model(
        job,
        job.settings.model_copy(update={"train": train}),
        out,
        device=torch.device(device),
        checkpoint=Checkpoint(out / "checkpoint.pt"),
        init_from=init_from,
        prune_thresholds=prune_thresholds,
        on_step=on_step,
    )
