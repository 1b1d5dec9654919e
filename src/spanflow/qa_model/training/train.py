"""The train stage: prepared folders in, a bundle out."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from spanflow.qa_model.bundle import INT8_FILE, BundleMetadata
from spanflow.qa_model.data.dataset import read_windows
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models import WORD_MODELS, SpanModel, Transformer
from spanflow.qa_model.models.word_model import WordConfig
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training import distributed
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.trainer import Trainer, TrainState

if TYPE_CHECKING:
    from spanflow.qa_model.settings import ModelSettings, TrainSettings


@dataclass(frozen=True)
class Job:
    ingested: Path
    tokenized: Path
    filtered: Path
    model: ModelSettings
    revision: str | None
    train: TrainSettings
    start: Path | None = None  # a bundle to go on from, in place of the encoder or the vectors
    teacher: tuple[Path, Path] | None = None  # its bundle, and its lessons
    bar: Sequence[float] = ()

    def new_model(self) -> SpanModel:
        torch.manual_seed(self.train.seed)
        settings, tokenizer = self.model, self.tokenized / "tokenizer"
        model: SpanModel
        if settings.architecture not in WORD_MODELS:
            encoder, subwords = str(self.start or settings.encoder), SubwordTokenizer.load(tokenizer)
            model = Transformer.from_encoder(encoder, self.revision, subwords, settings.dropout)
        elif self.start:
            model = WORD_MODELS[settings.architecture].load(self.start, dropout=settings.dropout)
        else:
            vectors = torch.from_numpy(np.load(self.tokenized / "vectors.npy"))
            config = WordConfig(**{field.name: getattr(settings, field.name) for field in fields(WordConfig)})
            words = WORD_TOKENIZERS[config.tokenizer].load(tokenizer)
            model = WORD_MODELS[settings.architecture](config, words, vectors)
        model.word_embeddings().requires_grad_(settings.train_embeddings)
        return model

    def run(
        self, out: Path, device: torch.device, checkpoint: Checkpoint, report: Callable[[TrainState], None]
    ) -> dict[str, Any]:
        """On rank 0, write `bundle/` and `curve.json`. Return facts about the run."""
        model = self.new_model().to(device)
        reading = replace(ReaderConfig.of(read_json(self.filtered / "reading.json")), decoder=self.model.decoder)
        windows, labels = read_windows(self.tokenized, self.filtered, reading.question)
        validation = QuestionSet.read(self.ingested / "validation", self.train.validation_questions)
        lessons = SoftTargets(self.teacher[1], self.tokenized) if self.teacher else None
        trainer = Trainer(
            model, (windows, labels), validation, reading, self.train, bool(self.start), lessons, self.bar
        )
        reading, progress = trainer.run(checkpoint, report), trainer.progress
        assert progress.best
        facts = {
            "steps": progress.step,
            "best_step": progress.best["step"],
            "best_validation_f1": progress.best["f1"],
            "training_seconds": progress.seconds,
            "setup_seconds": trainer.setup_seconds,
            "batch_tokens": trainer.budget.batch_tokens,
            "epochs": progress.step / trainer.per_epoch,
            "peak_learning_rate": progress.peak_rate,
            "step_kind": progress.step_kind,
            "parameters": model.describe()[1],
            "rungs": progress.rungs,
            "below_the_bar": progress.below_the_bar,
        }
        if distributed.rank() == 0:
            bundle = shutil.copytree(self.tokenized / "tokenizer", out / "bundle")
            model.save(bundle)
            origin = {"training_questions": len(np.unique(windows.question)), "revision": self.revision}
            card = BundleMetadata(self.model.architecture, reading, origin)
            wants_int8 = device.type != "cuda" if self.model.int8 is None else self.model.int8
            if wants_int8 and isinstance(model, Transformer) and not progress.below_the_bar:
                from spanflow.qa_model.training.int8.quantize import quantize

                if int8 := quantize(model.to("cpu"), reading, windows, validation, progress.best["f1"]):
                    (bundle / INT8_FILE).write_bytes(int8.graph)
                    card = replace(card, int8=int8.reading)
                    facts |= {"int8_validation_f1": int8.f1, "int8_cutoff": int8.cutoff}
            parents = [each for each in (self.start, self.teacher and self.teacher[0]) if each]
            card.save(bundle, np.load(self.ingested / "seen.npy"), parents)
            write_json(out / "curve.json", progress.curve)
        return {**facts, "device": device.type, "ranks": distributed.world_size(), "torch": str(torch.__version__)}
