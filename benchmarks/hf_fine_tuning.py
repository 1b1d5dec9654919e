"""The baseline for few labels: a trained reader, fine-tuned by `Trainer` and read as `run_qa.py` does.

It gets every advantage that `Trainer` offers. It trains on all the labels, with no validation and no checkpoints, in
batches of like length, with no dropout, frozen word embeddings, fused AdamW, and bf16 if the CPU has it. Its answers
may be as long as the longest label.
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from hf_baseline import labelled_rows, tokenize
from hf_inference import MAX_ANSWER_TOKENS, BaselineReader
from measurements import Metrics
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, PrinterCallback, Trainer, TrainingArguments

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.devices import cpu_has_bf16
from spanflow.qa_model.evaluation.metrics import squad_scores


@dataclass(frozen=True)
class FineTuningConfig:
    """The rate and epochs that did best for a MiniLM reader on 200 labels. `--part tuning` can try others."""

    learning_rate: float = 5e-5
    epochs: int = 2
    batch_size: int = 8
    seed: int = 0


def fine_tune_and_score(start: Path, labels: QuestionSet, test: QuestionSet, config: FineTuningConfig) -> Metrics:
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        longest_answer = _fine_tune(start, labels, config, Path(out))
        cpu_seconds = time.process_time() - started

        max_answer_tokens = max(longest_answer, MAX_ANSWER_TOKENS)
        reader = BaselineReader(Path(out), max_answer_tokens=max_answer_tokens, abstain=labels.has_unanswerable)
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bf16()):
            answers = reader(test.texts, test.contexts)
    return {"f1": squad_scores(test.texts, test.answers, answers).mean_f1, "cpu_seconds": cpu_seconds}


def _fine_tune(start: Path, labels: QuestionSet, config: FineTuningConfig, out: Path) -> int:
    """Save the model in `out`, and return the tokens of the longest answer."""
    tokenizer = AutoTokenizer.from_pretrained(start)
    windows = tokenize(labelled_rows(labels), tokenizer)
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model = AutoModelForQuestionAnswering.from_pretrained(start, **no_dropout)
    model.get_input_embeddings().requires_grad_(False)
    arguments = TrainingArguments(
        str(out),
        per_device_train_batch_size=config.batch_size,
        num_train_epochs=config.epochs,
        learning_rate=config.learning_rate,
        warmup_steps=0.1,  # a share of the steps
        train_sampling_strategy="group_by_length",
        optim="adamw_torch_fused",
        use_cpu=True,
        bf16=cpu_has_bf16(),
        seed=config.seed,
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=windows, processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()
    return max(end - start + 1 for start, end in zip(windows["start_positions"], windows["end_positions"]))
