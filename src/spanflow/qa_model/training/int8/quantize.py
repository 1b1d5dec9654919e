"""Choosing the fastest int8 model that answers the validation questions as well as the full model does."""

import logging
from typing import NamedTuple

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.inference.int8_runtime import Int8Model
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training.int8.graph import int8_graph, is_supported
from spanflow.qa_model.training.int8.token_pruning import fit_token_pruners
from spanflow.qa_model.training.validation import validate

log = logging.getLogger(__name__)
_PRUNING_CUTOFFS = (0.003, 0.0007, 0.0)  # from the most tokens pruned, and so the fastest, to none
_MIN_VALIDATION_QUESTIONS = 200  # with fewer, a drop in F1 could go unnoticed
_MAX_F1_DROP = 0.5


class Quantized(NamedTuple):
    """An int8 model that passed validation."""

    graph: bytes  # ONNX
    reader_config: ReaderConfig  # with a threshold and a calibration of its own
    f1: float
    cutoff: float


def quantize(
    model: Transformer, *, reader_config: ReaderConfig, windows: Windows, validation: QuestionSet, full_f1: float
) -> Quantized | None:
    """Return the fastest int8 form of `model` that is close to its validation F1, `full_f1`, or None if none is.

    The token pruners are fitted on the training `windows`.
    """
    if not is_supported(model.network.config) or len(validation) < _MIN_VALIDATION_QUESTIONS:
        return None
    pruners = fit_token_pruners(model, windows)
    for cutoff in _PRUNING_CUTOFFS:
        graph = int8_graph(model.network, pruners if cutoff else {}, cutoff)
        reader = Reader(Int8Model(graph, model.tokenizer), reader_config)
        scores, fitted_config = validate(reader, validation)
        f1 = scores.mean_f1
        if f1 >= full_f1 - _MAX_F1_DROP:
            log.info("train: the int8 reader will serve. Its validation F1 is %.1f, against %.1f.", f1, full_f1)
            return Quantized(graph=graph, reader_config=fitted_config, f1=f1, cutoff=cutoff)
    log.info("train: the full model will serve. In int8 its validation F1 falls from %.1f to %.1f.", full_f1, f1)
    return None
