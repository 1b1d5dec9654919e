"""Small inputs, and models that train on them in a second."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from spanflow.data.catalogue import SAMPLE

BUNDLES = Path(__file__).parents[1] / "unit/qa_model/inference/bundles/format-1"
READER = "distilbert/distilbert-base-cased-distilled-squad"
TINY = "google/bert_uncased_L-2_H-128_A-2"
FILLER = [a + b for a in ("ba", "de", "fi", "go", "ku", "la", "mo", "ne") for b in ("ll", "rn", "st", "mp", "nd", "sk")]
COLOURS = ["red", "blue", "green", "amber", "violet", "grey"]


def article(number, words=24):
    """A task that any architecture learns in a few steps: find the one colour among nonsense."""
    rng = random.Random(number)
    text, colour = rng.choices(FILLER, k=words), rng.choice(COLOURS)
    text.insert(rng.randrange(words), colour)
    context = " ".join(text) + "."
    answers = [{"text": colour, "answer_start": context.index(colour)}]
    asked = ["Which colour?", "What is the colour?"]
    qas = [{"id": f"{number}-{at}", "question": question, "answers": answers} for at, question in enumerate(asked)]
    return {"title": f"Article {number}", "paragraphs": [{"context": context, "qas": qas}]}


def write_squad(path, articles):
    path.write_text(json.dumps({"data": list(articles)}))
    return str(path)


def colours(path, count=100, first=0):
    return write_squad(path, map(article, range(first, first + count)))


def write_lines(path, records):
    path.write_text("".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records))
    return str(path)


def sample_articles():
    return json.loads(SAMPLE.read_bytes())["data"]


def random_encoder(family, layers=2, spread=0.5):
    """A small untrained network of that family, and a tokenizer."""
    import torch
    from transformers import AutoConfig, AutoModelForQuestionAnswering

    from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
    from spanflow.qa_model.hub import revision_of

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2, "intermediate_size": 32}
    if family == "modernbert":
        sizes["local_attention"] = 8  # shorter than the test's sequences
    config = AutoConfig.for_model(family, **sizes, initializer_range=spread)
    network = AutoModelForQuestionAnswering.from_config(config).eval()
    return network, SubwordTokenizer.from_encoder(TINY, revision_of(TINY))


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    from spanflow.qa_model.data.text import words

    rng = np.random.default_rng(0)
    vocabulary = dict.fromkeys([*FILLER, *COLOURS, *words(json.dumps(sample_articles()))])
    table = {word: rng.normal(size=12) + 2 * (word in COLOURS) for word in vocabulary}
    path = tmp_path_factory.mktemp("vectors") / "vectors.txt"
    path.write_text("".join(f"{word} {' '.join(f'{x:.3f}' for x in row)}\n" for word, row in table.items()))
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


ENOUGH_FOR_INT8 = {"ingest.validation": 0.3, "train.max_steps": 30}  # with 400 articles and `tiny`
UNTRAINED = {"train.max_steps": 1, "train.learning_rate": 1e-7}


@pytest.fixture
def prepared(tmp_path, vectors):
    """Make a `Job` with the library alone."""
    from spanflow.qa_model.data.filter import filter_by_length
    from spanflow.qa_model.data.ingest import ingest
    from spanflow.qa_model.data.questions import QuestionSet
    from spanflow.qa_model.data.tokenization.corpus import tokenize_subwords, tokenize_words
    from spanflow.qa_model.hub import revision_of
    from spanflow.qa_model.overrides import resolve_settings
    from spanflow.qa_model.training.train import Job

    def prepare(preset, articles, changes=None, only=None):
        settings, root = resolve_settings(preset, changes), tmp_path / f"job-{len(list(tmp_path.glob('job-*')))}"
        ingested, tokenized, filtered = folders = [root / name for name in ("ingested", "tokenized", "filtered")]
        for folder in folders:
            folder.mkdir(parents=True)
        write_squad(root / "data.json", articles)
        ingest([("data.json", root / "data.json")], [], settings.ingest, ingested)
        if only:
            few = QuestionSet.read(ingested / "train").take(only)
            few.write(ingested / "train")
            few.write(ingested / "validation")
        revision = revision_of(settings.model.encoder) if settings.model.architecture == "transformer" else None
        if revision:
            facts = tokenize_subwords(ingested / "train", settings.model.encoder, revision, tokenized)
        else:
            facts = tokenize_words(ingested / "train", vectors, 100, tokenized, settings.model.tokenizer)
        prepare.facts = filter_by_length(tokenized, settings.filter, facts.get("longest_input"), filtered)
        return Job(ingested, tokenized, filtered, settings.model, revision, settings.train)

    return prepare


def run_job(job, out, report=lambda _: None, device="cpu", **changes):
    import torch

    from spanflow.qa_model.training.checkpoint import Checkpoint

    job = replace(job, train=job.train.model_copy(update=changes))
    return job.run(out, torch.device(device), Checkpoint(out / "checkpoint.pt"), report)
