"""Presets: named sets of overrides to the default settings, one for each model that `--model` offers."""

from typing import Any

# Shared by the models that are built on word vectors. The optimizer is plain Adam at a constant rate.
_WORD_MODEL = {
    "train.learning_rate": 1e-3,
    "train.weight_decay": 0.0,
    "train.warmup": 0.0,
    "train.decay": "none",
    "train.batch_tokens": 4096,
    "train.validation_questions": 5000,
    "train.validate_every": 10_000,
}

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"model.encoder": "google/bert_uncased_L-2_H-128_A-2", "train.learning_rate": 5e-4},
    "fast": {},
    "accurate": {
        "model.encoder": "FacebookAI/roberta-large",
        "model.dropout": 0.1,
        "model.train_embeddings": True,
        "model.int8": False,
        "train.checkpoint_seconds": 600,  # a checkpoint is over 4 GB
    },
    "bilinear": {
        **_WORD_MODEL,
        "model.architecture": "bilinear",
        "model.dropout": 0.15,
        "model.decoder": "flip",
        "filter.passage": 750,
        "train.mask": "after_loss",
        "train.clip": None,
        "train.epochs": 3,
    },
    "affinity": {
        **_WORD_MODEL,
        "model.architecture": "affinity",
        "model.decoder": "joint",  # "argmax" costs this model a third of its F1
        "filter.passage": 300,
        "filter.question": 25,
        "filter.long_passages": "drop",
        "train.clip": 5.0,
        "train.batch_tokens": 8192,
        "train.learning_rate": 3e-3,
        "train.epochs": 3,
    },
    "coattention": {
        **_WORD_MODEL,
        "model.architecture": "coattention",
        "model.tokenizer": "fine",
        "model.bidirectional": True,
        "model.match": True,
        "model.hidden": 64,
        "model.layers": 2,
        "model.pool": 2,
        "train.clip": 5.0,
        "train.learning_rate": 4e-3,
        "train.warmup": 0.03,
        "train.decay": "linear",
        "train.epochs": 4,
    },
}
