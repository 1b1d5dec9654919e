"""What users would run instead: Hugging Face `datasets` and `Trainer`, set up the way `run_qa.py` does it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from hf_inference import WINDOWS
from transformers import (
    AutoModelForQuestionAnswering,
    AutoTokenizer,
    DataCollatorWithPadding,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)
from transformers.utils import logging

from spanflow.qa_model.data.formats.rows import open_bytes
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.hub import PINNED
from spanflow.qa_model.settings import ModelSettings

ENCODER = ModelSettings().encoder
CHECKPOINT = {"pretrained_model_name_or_path": ENCODER, "revision": PINNED[ENCODER]}
disable_progress_bars()
logging.set_verbosity_error()
logging.disable_progress_bar()


@dataclass(frozen=True)
class Recipe:
    """`run_qa.py`'s defaults. Tuned, it groups by length, has no dropout, warms up and freezes the word embeddings."""

    tuned: bool = False
    learning_rate: float = 3e-5
    batch: int = 12


def squad_rows(path: Path) -> list[dict[str, Any]]:
    with open_bytes(path) as file:
        paragraphs = [paragraph for article in json.load(file)["data"] for paragraph in article["paragraphs"]]
    return [
        {"context": p["context"], "question": q["question"], **q["answers"][0]} for p in paragraphs for q in p["qas"]
    ]


def prepare(rows: list[dict[str, Any]], pad: bool = False) -> Dataset:
    tokenizer = AutoTokenizer.from_pretrained(**CHECKPOINT)

    def features(batch: dict[str, list[Any]]) -> Any:
        encoded = tokenizer(batch["question"], batch["context"], padding="max_length" if pad else False, **WINDOWS)
        labels = []
        for window, row in enumerate(encoded.pop("overflow_to_sample_mapping")):
            start = batch["answer_start"][row]
            ends = [encoded.char_to_token(window, at, 1) for at in (start, start + len(batch["text"][row]) - 1)]
            labels.append([0, 0] if None in ends else ends)
        encoded["start_positions"], encoded["end_positions"] = map(list, zip(*labels))
        encoded["length"] = list(map(len, encoded["input_ids"]))
        return encoded

    table = Dataset.from_list(rows)
    return table.map(features, batched=True, remove_columns=table.column_names)


def prepare_file(squad: Path) -> dict[str, float]:
    return {"windows": len(prepare(squad_rows(squad)))}


class Clock(TrainerCallback):
    """Fits the linear schedule into a time, as `train.max_minutes` does. The time starts with the first step."""

    def __init__(self, minutes: float, warmup: float) -> None:
        self.seconds, self.warmup, self.started = 60 * minutes, warmup, 0.0

    def spent(self) -> float:
        return (time.perf_counter() - self.started) / self.seconds if self.started else 0.0

    def rate(self, _: int) -> float:
        spent = self.spent()
        return spent / self.warmup if spent < self.warmup else max(1 - spent, 0) / (1 - self.warmup)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.started = self.started or time.perf_counter()

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = self.spent() >= 1


def train(split: Path, recipe: Recipe, minutes: float, seed: int, out: Path) -> dict[str, float]:
    """Train on the questions that spanflow trains on, and save the model in `out`."""
    questions = QuestionSet.read(split).questions
    rows = [
        {"context": q.context, "question": q.text, "text": q.answers[0], "answer_start": q.start} for q in questions
    ]
    windows = prepare(rows, pad=not recipe.tuned)
    torch.manual_seed(seed)
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if recipe.tuned else {}
    model = AutoModelForQuestionAnswering.from_pretrained(**CHECKPOINT, num_labels=2, **no_dropout)
    model.get_input_embeddings().requires_grad_(not recipe.tuned)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.learning_rate, weight_decay=0.0, fused=True)
    clock, gpu = Clock(minutes, warmup=0.1 * recipe.tuned), torch.cuda.is_available()
    arguments = TrainingArguments(
        str(out),
        per_device_train_batch_size=recipe.batch,
        num_train_epochs=1000,
        train_sampling_strategy="group_by_length" if recipe.tuned else "random",
        bf16=gpu and recipe.tuned,
        seed=seed,
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=gpu,
    )
    collator = DataCollatorWithPadding(AutoTokenizer.from_pretrained(**CHECKPOINT))
    optimizers = optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, clock.rate)
    trainer = Trainer(model, arguments, collator, windows, callbacks=[clock], optimizers=optimizers)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    return {"windows": trainer.state.global_step * recipe.batch}
