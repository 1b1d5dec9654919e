"""Choosing the quickest int8 reader that answers the validation questions as well as the full model does."""

import logging
from typing import NamedTuple

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.inference.int8_runtime import Int8Model
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.reader_config import ReaderConfig
from spanflow.qa_model.training.int8.graph import covers, int8_graph
from spanflow.qa_model.training.int8.token_pruning import fit_token_pruners
from spanflow.qa_model.training.validation import validate

log = logging.getLogger(__name__)
_CUTOFFS = (0.003, 0.0007, 0.0)  # how boldly to skim; the last reads every token
_MIN_QUESTIONS, _LARGEST_DROP = 200, 0.5


class Quantized(NamedTuple):
    graph: bytes
    reading: ReaderConfig
    f1: float
    cutoff: float


def quantize(
    model: Transformer, reading: ReaderConfig, windows: Windows, validation: QuestionSet, full_f1: float
) -> Quantized | None:
    """`full_f1` is what `model` scores on `validation`."""
    if not covers(model.network.config) or len(validation) < _MIN_QUESTIONS:
        return None
    skimmers = fit_token_pruners(model, windows)
    for cutoff in _CUTOFFS:
        graph = int8_graph(model.network, skimmers if cutoff else {}, cutoff)
        marks, fitted = validate(Reader(Int8Model(graph, model.tokenizer), reading), validation)
        if (f1 := marks.mean_f1) >= full_f1 - _LARGEST_DROP:
            log.info("train: the int8 reader will serve. Its validation F1 is %.1f, against %.1f.", f1, full_f1)
            return Quantized(graph, fitted, f1, cutoff)
    log.info("train: the full model will serve. In int8 its validation F1 falls from %.1f to %.1f.", full_f1, f1)
    return None
