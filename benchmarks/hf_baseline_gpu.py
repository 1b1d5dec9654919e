"""Hugging Face's `Trainer`, tuned for a GPU, on the very windows that spanflow trains on.

It has bf16, batches grouped by length, fused AdamW, no cuDNN attention, and a collator in numpy on two workers.
"""

import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measurements import Figures
from transformers import AutoConfig, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.files import read_json
from spanflow.qa_model.hub import pretrained, pretrained_network
from spanflow.qa_model.training.train import Job

CUDA = torch.cuda.is_available()
_UNTIMED_STEPS = 10 if CUDA else 1


def _examples(job: Job) -> list[dict[str, Any]]:
    windows, labels = read_windows(job.tokenized, job.filtered, read_json(job.filtered / "reading.json")["question"])
    joined = (
        SubwordTokenizer.load(job.tokenized / "tokenizer").pair_template().join(windows.batch(np.arange(len(windows))))
    )
    cuts = np.cumsum(joined.lengths)[:-1]
    before_passage = joined.sizes[:, :3].sum(axis=1, keepdims=True)
    positions = np.where(labels > 0, before_passage + labels - 1, 0)
    rows = zip(np.split(joined.ids, cuts), np.split(joined.types, cuts), positions)
    return [{"input_ids": ids, "types": types, "positions": answer} for ids, types, answer in rows]


class Collator:
    def __init__(self, config: Any) -> None:
        self.padding, self.has_types = config.pad_token_id, getattr(config, "type_vocab_size", 0) > 1

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        lengths = np.array([len(row["input_ids"]) for row in rows])
        real = np.arange(8 * -(-lengths.max() // 8)) < lengths[:, None]
        ids, types = np.full(real.shape, self.padding), np.zeros(real.shape, np.int64)
        ids[real] = np.concatenate([row["input_ids"] for row in rows])
        types[real] = np.concatenate([row["types"] for row in rows])
        starts, ends = np.stack([row["positions"] for row in rows], axis=1)
        batch = {"input_ids": ids, "attention_mask": real, "start_positions": starts, "end_positions": ends}
        if self.has_types:
            batch["token_type_ids"] = types
        return {name: torch.from_numpy(array).long() for name, array in batch.items()}


class Stopwatch(TrainerCallback):
    """The seconds of all the steps, at the pace of those after the first few, which start workers and libraries."""

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == _UNTIMED_STEPS:
            self.started = self._now()

    def on_train_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds = (self._now() - self.started) * state.global_step / (state.global_step - _UNTIMED_STEPS)

    def _now(self) -> float:
        if CUDA:
            torch.cuda.synchronize()
        return time.perf_counter()


def train(job: Job, batch: int, learning_rate: float, out: Path) -> Figures:
    """One epoch, with the dropout and the frozen embeddings of `job`. The model is saved in `out`."""
    os.environ["USE_HUB_KERNELS"] = "0"
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.manual_seed(job.train.seed)
    dropout = {"hidden_dropout_prob": job.model.dropout, "attention_probs_dropout_prob": 0.0}
    config = pretrained(AutoConfig, job.model.encoder, job.revision, num_labels=2, **dropout)
    network, _ = pretrained_network(job.model.encoder, job.revision, config=config)
    network.get_input_embeddings().requires_grad_(job.model.train_embeddings)
    arguments = TrainingArguments(
        str(out),
        per_device_train_batch_size=batch,
        learning_rate=learning_rate,
        num_train_epochs=1,
        warmup_steps=0.1,
        weight_decay=0.01,
        optim="adamw_torch_fused",
        bf16=CUDA,
        train_sampling_strategy="group_by_length",
        dataloader_num_workers=2 if CUDA else 0,
        dataloader_pin_memory=CUDA,
        remove_unused_columns=False,
        logging_nan_inf_filter=False,
        logging_strategy="no",
        save_strategy="no",
        disable_tqdm=True,
        seed=job.train.seed,
    )
    stopwatch = Stopwatch()
    trainer = Trainer(network, arguments, Collator(config), _examples(job), callbacks=[stopwatch])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    shutil.copytree(job.tokenized / "tokenizer", out, dirs_exist_ok=True)
    return {"training_seconds": stopwatch.seconds}
