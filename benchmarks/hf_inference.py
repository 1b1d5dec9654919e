"""The inference baselines: transformers, as in `run_qa.py` but batched by length, and plain ONNX Runtime in int8."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measurements import Metrics
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import spanflow.qa_model.inference.int8_runtime  # noqa: F401  (switches off the telemetry of ONNX Runtime)
from spanflow.qa_model.hub import pretrained_network

WINDOW_OPTIONS = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
_CUDA = torch.cuda.is_available()
MAX_ANSWER_TOKENS = 30
_N_BEST = 20  # starts, and as many ends, that are paired up in each window
_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
Network = Callable[[dict[str, np.ndarray]], Sequence[Any]]  # from a padded batch to its start and end logits


class BaselineReader:
    """Answers with the Hugging Face model in `folder`, or with its `int8` graph from `export_int8`.

    With `abstain`, it gives no answer if the lowest no-answer score of any window beats the best span's.
    """

    def __init__(
        self,
        folder: Path,
        int8: Path | None = None,
        max_answer_tokens: int = MAX_ANSWER_TOKENS,
        abstain: bool = False,
        bf16: bool = False,
    ) -> None:
        self.max_answer_tokens = max_answer_tokens
        self.abstain = abstain
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        if int8:
            self.network = _onnx_network(int8)
            self.batch_size = 1  # larger batches cost F1, as all their rows share one quantization scale
        else:
            self.network = _torch_network(folder, bf16)
            self.batch_size = 128 if _CUDA else 8

    def __call__(self, questions: list[str], contexts: list[str]) -> list[str]:
        encoded = self.tokenizer(questions, contexts, **WINDOW_OPTIONS)
        by_length = np.argsort([len(ids) for ids in encoded["input_ids"]])
        best = [(-np.inf, "") for _ in questions]  # each question's best score and answer so far
        no_answer_scores = [np.inf for _ in questions]
        for first in range(0, len(by_length), self.batch_size):
            rows = by_length[first : first + self.batch_size].tolist()
            batch = {name: self._padded(encoded, name, rows) for name in _INPUTS if name in encoded}
            start_logits, end_logits = map(np.asarray, self.network(batch))
            for row, starts, ends in zip(rows, start_logits, end_logits):
                question = encoded["overflow_to_sample_mapping"][row]
                span = _best_span(encoded[row], starts, ends, contexts[question], self.max_answer_tokens)
                best[question] = max(best[question], span)
                no_answer_scores[question] = min(no_answer_scores[question], starts[0] + ends[0])
        if self.abstain:
            best = [max(span, (score, "")) for span, score in zip(best, no_answer_scores)]
        return [answer for _, answer in best]

    def _padded(self, encoded: Any, name: str, rows: list[int]) -> np.ndarray:
        """Pad one input of these rows, of which the last is the longest. The tokenizer's own `pad` is slower."""
        values = encoded[name]
        pad_value = self.tokenizer.pad_token_id if name == "input_ids" else 0
        table = np.full((len(rows), len(values[rows[-1]])), pad_value)
        for padded, row in zip(table, rows):
            padded[: len(values[row])] = values[row]
        return table


def export_int8(folder: Path, path: Path) -> Metrics:
    """Export with torch's TorchScript exporter, and then apply ONNX Runtime's dynamic quantization."""
    from onnxruntime.quantization import quantize_dynamic

    model = AutoModelForQuestionAnswering.from_pretrained(folder, attn_implementation="eager").eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    example = tokenizer(["Who?", "Who is it?"], ["A", "B"], padding=True, return_tensors="pt")
    axes = {name: {0: "batch", 1: "tokens"} for name in _INPUTS}
    inputs = tuple(example[name] for name in _INPUTS)
    torch.onnx.export(model, inputs, path, input_names=_INPUTS, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(path, path, per_channel=True, reduce_range=True)
    return {}


def _best_span(
    window: Any, start_logits: np.ndarray, end_logits: np.ndarray, context: str, max_tokens: int
) -> tuple[float, str]:
    """Return the score and the text of the best span in one window's encoding."""
    passage_tokens = np.flatnonzero(np.array(window.sequence_ids) == 1)
    starts = passage_tokens[np.argsort(-start_logits[passage_tokens])[:_N_BEST]]
    ends = passage_tokens[np.argsort(-end_logits[passage_tokens])[:_N_BEST]]
    is_valid = (starts[:, None] <= ends) & (ends - starts[:, None] < max_tokens)
    scores = np.where(is_valid, start_logits[starts, None] + end_logits[ends], -np.inf)
    i, j = np.unravel_index(scores.argmax(), scores.shape)
    start_character = window.offsets[starts[i]][0]
    end_character = window.offsets[ends[j]][1]
    return scores[i, j], context[start_character:end_character]


def _torch_network(folder: Path, bf16: bool = False) -> Network:
    """On a GPU it runs in bf16, and without cuDNN's attention, which would plan afresh for each length."""
    torch.backends.cuda.enable_cudnn_sdp(False)
    model, _ = pretrained_network(str(folder), None)
    model.eval()
    if _CUDA:
        model.to("cuda", torch.bfloat16)
    elif bf16:
        model.to(torch.bfloat16)

    @torch.inference_mode()
    def run(batch: dict[str, np.ndarray]) -> list[torch.Tensor]:
        output = model(**{name: torch.from_numpy(array).to(model.device) for name, array in batch.items()})
        return [logits.float().cpu() for logits in output.to_tuple()]

    return run


def _onnx_network(path: Path) -> Network:
    from onnxruntime import InferenceSession

    session = InferenceSession(path)
    return lambda batch: session.run(None, batch)
