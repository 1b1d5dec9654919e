"""The GPU training baseline: Hugging Face's `Trainer`, tuned, on the same windows that spanflow trains on.

It has bf16, batches grouped by length, fused AdamW, no cuDNN attention, and a collator in numpy on two workers.
"""

import math
import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measurements import Metrics
from prepared_data import Job
from transformers import AutoConfig, PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.files import read_json
from spanflow.qa_model.hub import pretrained, pretrained_network
from spanflow.qa_model.models.packing import passage_offsets

CUDA = torch.cuda.is_available()
_UNTIMED_STEPS = 10 if CUDA else 1
_PAD_MULTIPLE = 8


def train(job: Job, out: Path, *, batch_size: int, learning_rate: float) -> Metrics:
    """Train for one epoch, with the dropout and the frozen embeddings of `job`, and save the model in `out`."""
    os.environ["USE_HUB_KERNELS"] = "0"
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.manual_seed(job.settings.train.seed)
    dropout = {"hidden_dropout_prob": job.settings.model.dropout, "attention_probs_dropout_prob": 0.0}
    config = pretrained(AutoConfig, job.settings.model.encoder, job.revision, num_labels=2, **dropout)
    network, _ = pretrained_network(job.settings.model.encoder, job.revision, config=config)
    network.get_input_embeddings().requires_grad_(job.settings.model.train_embeddings)
    arguments = TrainingArguments(
        str(out),
        per_device_train_batch_size=batch_size,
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
        seed=job.settings.train.seed,
    )
    stopwatch = Stopwatch()
    trainer = Trainer(
        network, arguments, data_collator=Collator(config), train_dataset=_examples(job), callbacks=[stopwatch]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    shutil.copytree(job.tokenized / "tokenizer", out, dirs_exist_ok=True)
    return {"training_seconds": stopwatch.seconds}


def _examples(job: Job) -> list[dict[str, Any]]:
    """Return each training window as one sequence, with its answer as positions in that sequence."""
    question_tokens = read_json(job.filtered / "reading.json")["question"]
    windows, labels = read_windows(job.tokenized, job.filtered, question_tokens)
    template = SubwordTokenizer.load(job.tokenized / "tokenizer").pair_template()
    joined = template.join(windows.batch(np.arange(len(windows))))
    positions = np.where(labels > 0, passage_offsets(joined)[:, None] + labels - 1, 0)
    boundaries = np.cumsum(joined.lengths)[:-1]
    rows = zip(np.split(joined.ids, boundaries), np.split(joined.types, boundaries), positions)
    return [{"input_ids": ids, "types": types, "positions": answer} for ids, types, answer in rows]


class Collator:
    """Pads examples into a batch with numpy, which is faster than the tokenizer's own padding."""

    def __init__(self, config: Any) -> None:
        self.pad_token_id = config.pad_token_id
        self.has_types = getattr(config, "type_vocab_size", 0) > 1

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        lengths = np.array([len(row["input_ids"]) for row in rows])
        width = _PAD_MULTIPLE * math.ceil(lengths.max() / _PAD_MULTIPLE)
        mask = np.arange(width) < lengths[:, None]
        ids = np.full(mask.shape, self.pad_token_id)
        ids[mask] = np.concatenate([row["input_ids"] for row in rows])
        types = np.zeros(mask.shape, np.int64)
        types[mask] = np.concatenate([row["types"] for row in rows])
        starts, ends = np.stack([row["positions"] for row in rows], axis=1)
        batch = {"input_ids": ids, "attention_mask": mask, "start_positions": starts, "end_positions": ends}
        if self.has_types:
            batch["token_type_ids"] = types
        return {name: torch.from_numpy(array).long() for name, array in batch.items()}


class Stopwatch(TrainerCallback):
    """Times the steps. The first few start workers and libraries, so they are counted at the speed of the rest."""

    def on_step_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step == _UNTIMED_STEPS:
            self.started = self._now()

    def on_train_end(self, arguments: Any, state: Any, control: Any, **_: Any) -> None:
        seconds_per_step = (self._now() - self.started) / (state.global_step - _UNTIMED_STEPS)
        self.seconds = seconds_per_step * state.global_step

    def _now(self) -> float:
        if CUDA:
            torch.cuda.synchronize()
        return time.perf_counter()
