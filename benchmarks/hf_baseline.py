"""The CPU training baseline: Hugging Face `datasets` and `Trainer`, set up the way `run_qa.py` does it."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from hf_inference import WINDOW_OPTIONS
from measurements import Metrics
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

from spanflow.qa_model.data.formats.text_files import open_bytes
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.hub import PINNED
from spanflow.qa_model.settings import ModelSettings

ENCODER = ModelSettings().encoder
CHECKPOINT = {"pretrained_model_name_or_path": ENCODER, "revision": PINNED[ENCODER]}
disable_progress_bars()
logging.set_verbosity_error()
logging.disable_progress_bar()


@dataclass(frozen=True)
class BaselineConfig:
    """By default, the settings of `run_qa.py`.

    A `tuned` run batches by length with no fixed padding, has no dropout, warms up, and freezes the word embeddings.
    """

    tuned: bool = False
    learning_rate: float = 3e-5
    batch_size: int = 12


def train(split: Path, out: Path, *, config: BaselineConfig, minutes: float, seed: int) -> Metrics:
    """Train on a split that spanflow has ingested, so that both see the same questions. Save the model in `out`."""
    windows = tokenize(labelled_rows(QuestionSet.read(split)), pad=not config.tuned)

    torch.manual_seed(seed)
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if config.tuned else {}
    model = AutoModelForQuestionAnswering.from_pretrained(**CHECKPOINT, num_labels=2, **dropout)
    model.get_input_embeddings().requires_grad_(not config.tuned)
    time_budget = TimeBudget(minutes, warmup=0.1 if config.tuned else 0.0)
    optimizer = torch.optim.AdamW(model.parameters(), lr=config.learning_rate, weight_decay=0.0, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, time_budget.rate_factor)

    on_gpu = torch.cuda.is_available()
    arguments = TrainingArguments(
        str(out),
        per_device_train_batch_size=config.batch_size,
        num_train_epochs=1000,  # the time budget ends it
        train_sampling_strategy="group_by_length" if config.tuned else "random",
        bf16=on_gpu and config.tuned,
        seed=seed,
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=on_gpu,
    )
    trainer = Trainer(
        model,
        arguments,
        data_collator=DataCollatorWithPadding(AutoTokenizer.from_pretrained(**CHECKPOINT)),
        train_dataset=windows,
        callbacks=[time_budget],
        optimizers=(optimizer, scheduler),
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    return {"windows": trainer.state.global_step * config.batch_size}


def prepare_file(squad: Path) -> Metrics:
    """Read a SQuAD file and tokenize it for training."""
    with open_bytes(squad) as file:
        articles = json.load(file)["data"]
    rows = []
    for article in articles:
        for paragraph in article["paragraphs"]:
            for qa in paragraph["qas"]:
                rows.append({"context": paragraph["context"], "question": qa["question"], **qa["answers"][0]})
    del articles  # so that it does not count towards the memory of tokenizing
    return {"windows": len(tokenize(rows))}


def labelled_rows(questions: QuestionSet) -> list[dict[str, Any]]:
    """A row for each question, with its first answer. The text is empty if it has none."""
    rows = []
    for question in questions.questions:
        answer = {"text": question.answers[0] if question.answers else "", "answer_start": question.start or 0}
        rows.append({"context": question.context, "question": question.text, **answer})
    return rows


def tokenize(rows: list[dict[str, Any]], tokenizer: Any = None, pad: bool = False) -> Dataset:
    """Cut the rows into labelled windows. One that does not hold the whole answer is labelled with position 0."""
    tokenizer = tokenizer or AutoTokenizer.from_pretrained(**CHECKPOINT)
    padding = "max_length" if pad else False

    def to_windows(batch: dict[str, list[Any]]) -> Any:
        encoded = tokenizer(batch["question"], batch["context"], padding=padding, **WINDOW_OPTIONS)
        start_positions = []
        end_positions = []
        for window, row in enumerate(encoded.pop("overflow_to_sample_mapping")):
            text = batch["text"][row]
            first_character = batch["answer_start"][row]
            last_character = first_character + max(len(text) - 1, 0)
            start = encoded.char_to_token(window, first_character, sequence_index=1)
            end = encoded.char_to_token(window, last_character, sequence_index=1)
            if not text or start is None or end is None:
                start = end = 0
            start_positions.append(start)
            end_positions.append(end)
        encoded["start_positions"] = start_positions
        encoded["end_positions"] = end_positions
        encoded["length"] = [len(ids) for ids in encoded["input_ids"]]
        return encoded

    dataset = Dataset.from_list(rows)
    return dataset.map(to_windows, batched=True, remove_columns=dataset.column_names)


class TimeBudget(TrainerCallback):
    """Fits a linear schedule into some minutes, as `train.max_minutes` does. The time starts with the first step."""

    def __init__(self, minutes: float, warmup: float) -> None:
        self.seconds = 60 * minutes
        self.warmup = warmup
        self.started: float | None = None

    def fraction_done(self) -> float:
        if self.started is None:
            return 0.0
        return (time.perf_counter() - self.started) / self.seconds

    def rate_factor(self, step: int) -> float:
        fraction_done = self.fraction_done()
        if fraction_done < self.warmup:
            return fraction_done / self.warmup
        return max(1 - fraction_done, 0) / (1 - self.warmup)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        if self.started is None:
            self.started = time.perf_counter()

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = self.fraction_done() >= 1
