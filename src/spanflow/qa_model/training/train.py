"""The entry point of training: `train_model` turns prepared data into a model bundle."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from spanflow.qa_model.bundle import INT8_FILE, BundleMetadata
from spanflow.qa_model.data.dataset import read_other_answers, read_windows
from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models import WORD_MODELS, SpanModel, Transformer
from spanflow.qa_model.models.word_model import WordConfig
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training import distributed, replay
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.distillation import SoftTargets
from spanflow.qa_model.training.result import TrainingResult
from spanflow.qa_model.training.selection import QUESTIONS_TO_JUDGE_A_START, Candidate
from spanflow.qa_model.training.sweep_pruning import SweepPruner
from spanflow.qa_model.training.trainer import Trainer, TrainState, WarmStart
from spanflow.qa_model.training.validation import starting_config

if TYPE_CHECKING:
    from spanflow.qa_model.settings import Settings
    from spanflow.qa_model.training.int8.quantize import Quantized

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedData:
    """The output folders of the ingest, tokenize and filter stages."""

    ingested: Path
    tokenized: Path
    filtered: Path
    revision: str | None  # of the encoder whose tokenizer was used; None for word models


class Teacher(NamedTuple):
    """The teacher for knowledge distillation."""

    bundle: Path
    soft_targets: Path  # the folder that `compute_teacher_logits` wrote


def train_model(
    data: PreparedData,
    settings: Settings,
    out: Path,
    *,
    device: torch.device,
    checkpoint: Checkpoint,
    init_from: Path | None = None,
    teacher: Teacher | None = None,
    prune_thresholds: Sequence[float] = (),
    on_step: Callable[[TrainState], None] | None = None,
) -> TrainingResult:
    """Train a model, resuming from `checkpoint` if it exists, and write `bundle/` and `curve.json` into `out`.

    Under torchrun every rank calls this, and only rank 0 writes. `init_from` is a bundle to warm-start from. A sweep
    gives `prune_thresholds` (see `SweepPruner`). `on_step` is called after each step and after each validation.
    """
    model = new_model(data, settings, init_from).to(device)
    reader_config = _reader_config(data, settings, init_from)
    windows, labels = read_windows(data.tokenized, data.filtered, reader_config.question)
    validation = QuestionSet.read(data.ingested / "validation", settings.train.validation_questions)
    reader_config = starting_config(
        reader_config,
        start=BundleMetadata.load(init_from).reader_config if init_from else None,
        has_unanswerable=validation.has_unanswerable or _has_unanswerable(windows, labels),
    )

    hashes = replay.label_hashes(windows, labels)
    learnt = replay.load_learnt(init_from)
    rows = replay.rows_to_train_on(hashes, learnt, max(settings.ingest.mix, 1), settings.train.seed)
    if len(rows) < len(windows):
        log.info("train: on the new labels, and a sample of those that the start has already learnt.")
        windows, labels, hashes = windows.take(rows), labels[rows], hashes[rows]
    warm_start = None
    if init_from:
        new_rows = np.unique(windows.question[~np.isin(hashes, learnt)])
        trial_questions = _sample(data.ingested / "train", new_rows, QUESTIONS_TO_JUDGE_A_START - len(validation))
        warm_start = WarmStart(read_other_answers(data.tokenized, windows), trial_questions)

    pruner = SweepPruner(prune_thresholds)
    trainer = Trainer(
        model,
        windows=windows,
        labels=labels,
        validation=validation,
        reader_config=reader_config,
        settings=settings.train,
        warm_start=warm_start,
        soft_targets=SoftTargets(teacher.soft_targets, data.tokenized) if teacher else None,
        callbacks=[pruner],
        on_step=on_step,
    )
    with model.quick_on_cpu(init_from is not None and settings.train.shortcuts):
        kept = trainer.run(checkpoint)
    reader_config = ReaderConfig.from_dict(kept["reader_config"])
    result = _summarize(trainer, kept, pruner)
    if distributed.rank() != 0:
        return result

    bundle = shutil.copytree(data.tokenized / "tokenizer", out / "bundle")
    model.save(bundle)
    replay.save_learnt(bundle, np.union1d(learnt, hashes[trainer.rows_seen_by(kept["step"])]))
    origin = {"training_questions": len(np.unique(windows.question)), "revision": data.revision}
    metadata = BundleMetadata(settings.model.architecture, reader_config, origin)

    if _wants_int8(settings, device) and not result.pruned:
        int8 = _quantize(trainer, reader_config, result.best_validation_f1)
        if int8:
            (bundle / INT8_FILE).write_bytes(int8.graph)
            metadata = replace(metadata, int8=int8.reader_config)
            result = replace(result, int8_validation_f1=int8.f1, int8_cutoff=int8.cutoff)

    parent_bundles = []
    if init_from:
        parent_bundles.append(init_from)
    if teacher:
        parent_bundles.append(teacher.bundle)
    metadata.save(bundle, np.load(data.ingested / "seen.npy"), parent_bundles)
    write_json(out / "curve.json", trainer.state.curve)
    return result


def new_model(data: PreparedData, settings: Settings, init_from: Path | None = None) -> SpanModel:
    """Build the model to train, on the CPU: from the bundle `init_from`, or else the pretrained encoder or vectors."""
    torch.manual_seed(settings.train.seed)
    architecture = settings.model.architecture
    tokenizer_folder = data.tokenized / "tokenizer"
    model: SpanModel
    if architecture not in WORD_MODELS:
        encoder = str(init_from or settings.model.encoder)
        tokenizer = SubwordTokenizer.load(tokenizer_folder)
        model = Transformer.from_encoder(encoder, data.revision, tokenizer, dropout=settings.model.dropout)
    elif init_from:
        model = WORD_MODELS[architecture].load(init_from, dropout=settings.model.dropout)
    else:
        vectors = torch.from_numpy(np.load(data.tokenized / "vectors.npy"))
        config = WordConfig(**{field.name: getattr(settings.model, field.name) for field in fields(WordConfig)})
        word_tokenizer = WORD_TOKENIZERS[config.tokenizer].load(tokenizer_folder)
        model = WORD_MODELS[architecture](config, word_tokenizer, vectors)
    model.word_embeddings().requires_grad_(settings.model.train_embeddings)
    return model


def _reader_config(data: PreparedData, settings: Settings, init_from: Path | None) -> ReaderConfig:
    """How the model will read. Caps that come from the lengths of a few labels never narrow those of the start."""
    config = ReaderConfig.from_dict(read_json(data.filtered / "reading.json"))
    config = replace(config, decoder=settings.model.decoder, read_tokens=settings.model.read_tokens)
    if not init_from:
        return config
    start = BundleMetadata.load(init_from).reader_config
    if isinstance(settings.filter.answer, float):
        config = replace(config, answer=max(config.answer, start.answer))
    window_is_open = isinstance(settings.filter.passage, float) and settings.filter.overlap is None
    if window_is_open and config.window < start.window and config.question <= start.question:
        config = replace(config, window=start.window, overlap=max(config.overlap, start.overlap))
    return config


def _sample(folder: Path, rows: Ints, count: int) -> QuestionSet:
    """Up to `count` of these rows of the question set in `folder`, at random."""
    if count <= 0:
        return QuestionSet([])
    questions = QuestionSet.read(folder)
    rows = rows[rows < len(questions)]  # the rest are the later parts of their answers
    return questions.take(np.random.default_rng(0).permutation(rows)[:count].tolist())


def _has_unanswerable(windows: Windows, labels: Ints) -> bool:
    """Whether any training question has no window with an answer."""
    answered = windows.question[labels[:, 0] > 0]
    return not np.isin(windows.question, answered).all()


def _summarize(trainer: Trainer, kept: Candidate, pruner: SweepPruner) -> TrainingResult:
    state = trainer.state
    return TrainingResult(
        steps=state.step,
        best_step=kept["step"],
        best_validation_f1=kept["f1"],
        trained_share=kept["trained_share"],
        training_seconds=state.seconds,
        setup_seconds=trainer.setup_seconds,
        batch_tokens=trainer.schedule.batch_tokens,
        epochs=state.epochs_done,
        peak_learning_rate=state.peak_learning_rate,
        step_kind=state.step_kind,
        parameters=trainer.model.num_parameters(),
        rungs=pruner.rungs,
        pruned=pruner.pruned,
        device=trainer.model.device.type,
        ranks=distributed.world_size(),
        torch=str(torch.__version__),
    )


def _wants_int8(settings: Settings, device: torch.device) -> bool:
    if settings.model.int8 is None:
        return device.type != "cuda"
    return settings.model.int8


def _quantize(trainer: Trainer, reader_config: ReaderConfig, full_f1: float) -> Quantized | None:
    """Return the int8 form of the trained model, if it has one that scores as well. The model moves to the CPU."""
    if not isinstance(trainer.model, Transformer):
        return None
    from spanflow.qa_model.training.int8.quantize import quantize  # only now, as nothing else needs onnx

    return quantize(
        trainer.model.to("cpu"),
        reader_config=reader_config,
        windows=trainer.windows,
        validation=trainer.validation,
        full_f1=full_f1,
    )
