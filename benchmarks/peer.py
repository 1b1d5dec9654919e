"""What users would run instead: Hugging Face `datasets` and `Trainer`, set up the way `run_qa.py` does it."""

import gzip
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from transformers import (
    AutoModelForQuestionAnswering,
    AutoTokenizer,
    DataCollatorWithPadding,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)

from spanflow.qa_model.hub import PINNED
from spanflow.qa_model.settings import ModelSettings

ENCODER = ModelSettings().encoder
CHECKPOINT = {"pretrained_model_name_or_path": ENCODER, "revision": PINNED[ENCODER]}
disable_progress_bars()


def prepare(squad: Path, pad: bool = False, sample: int | None = None) -> Dataset:
    with gzip.open(squad) as file:
        paragraphs = [paragraph for article in json.load(file)["data"] for paragraph in article["paragraphs"]]
    rows = Dataset.from_list(
        [{"context": p["context"], "question": q["question"], **q["answers"][0]} for p in paragraphs for q in p["qas"]]
    )
    tokenizer = AutoTokenizer.from_pretrained(**CHECKPOINT)

    def features(batch: dict[str, list[Any]]) -> Any:
        encoded = tokenizer(
            batch["question"],
            batch["context"],
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
            padding="max_length" if pad else False,
        )
        labels = []
        for window, row in enumerate(encoded.pop("overflow_to_sample_mapping")):
            start = batch["answer_start"][row]
            ends = [encoded.char_to_token(window, at, 1) for at in (start, start + len(batch["text"][row]) - 1)]
            labels.append([0, 0] if None in ends else ends)
        encoded["start_positions"], encoded["end_positions"] = map(list, zip(*labels))
        return encoded

    rows = rows.shuffle(seed=0).select(range(sample)) if sample else rows
    return rows.map(features, batched=True, remove_columns=rows.column_names)


def train(squad: Path, tuned: bool, steps: int) -> float:
    """Windows a second. Tuned, it pads only to the longest in a batch of similar lengths, and has no dropout."""
    windows = prepare(squad, pad=not tuned, sample=12 * steps)
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if tuned else {}
    model = AutoModelForQuestionAnswering.from_pretrained(**CHECKPOINT, num_labels=2, **no_dropout)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            per_device_train_batch_size=12,
            num_train_epochs=1,
            train_sampling_strategy="group_by_length" if tuned else "random",
            save_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=torch.cuda.is_available(),
        )
        collator = DataCollatorWithPadding(AutoTokenizer.from_pretrained(**CHECKPOINT))
        trainer = Trainer(model, arguments, collator, windows)
        trainer.remove_callback(PrinterCallback)
        started = time.perf_counter()
        trainer.train()
    return len(windows) / (time.perf_counter() - started)
