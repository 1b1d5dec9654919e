"""Answering with transformers, as `run_qa.py` does but in batches of like length, or with plain ONNX Runtime int8."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import spanflow.qa_model.inference.int8_runtime  # noqa: F401  (switches off the telemetry of ONNX Runtime)
from spanflow.qa_model.hub import pretrained_network

WINDOWS = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
_CUDA = torch.cuda.is_available()
_LONGEST_ANSWER = 30
_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
Network = Callable[[dict[str, np.ndarray]], Sequence[Any]]


def _in_torch(folder: Path) -> Network:
    """In bf16 on a GPU, where cuDNN's attention would plan afresh for each length."""
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = pretrained_network(str(folder), None)[0].eval()
    if _CUDA:
        model.to("cuda", torch.bfloat16)

    @torch.inference_mode()
    def run(batch: dict[str, np.ndarray]) -> list[torch.Tensor]:
        output = model(**{name: torch.from_numpy(array).to(model.device) for name, array in batch.items()})
        return [logits.float().cpu() for logits in output.to_tuple()]

    return run


def export_int8(folder: Path, path: Path) -> dict[str, float]:
    """torch's export, then ONNX Runtime's dynamic quantisation."""
    from onnxruntime.quantization import quantize_dynamic

    model = AutoModelForQuestionAnswering.from_pretrained(folder, attn_implementation="eager").eval()
    example = AutoTokenizer.from_pretrained(folder)(
        ["Who?", "Who is it?"], ["A", "B"], padding=True, return_tensors="pt"
    )
    axes = {name: {0: "batch", 1: "tokens"} for name in _INPUTS}
    inputs = tuple(example[name] for name in _INPUTS)
    torch.onnx.export(model, inputs, path, input_names=_INPUTS, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(path, path, per_channel=True, reduce_range=True)
    return {}


def _in_onnx(path: Path) -> Network:
    from onnxruntime import InferenceSession

    session = InferenceSession(path)
    return lambda batch: session.run(None, batch)


class PeerReader:
    def __init__(self, folder: Path, int8: Path | None = None) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.network = _in_onnx(int8) if int8 else _in_torch(folder)
        self.batch = 128 if _CUDA else 8
        if int8:
            self.batch = 1  # batches cost F1, as all their rows share one scale

    def __call__(self, questions: list[str], contexts: list[str]) -> list[str]:
        encoded = self.tokenizer(questions, contexts, **WINDOWS)
        order = np.argsort([len(ids) for ids in encoded["input_ids"]])
        best = [(-np.inf, "")] * len(questions)
        for at in range(0, len(order), self.batch):
            rows = order[at : at + self.batch].tolist()
            logits = self.network({name: self._padded(encoded, name, rows) for name in _INPUTS if name in encoded})
            for row, starts, ends in zip(rows, *map(np.asarray, logits)):
                window, owner = encoded[row], encoded["overflow_to_sample_mapping"][row]
                inside = np.flatnonzero(np.array(window.sequence_ids) == 1)
                first, last = (inside[np.argsort(-each[inside])[:20]] for each in (starts, ends))
                fits = (first[:, None] <= last) & (last - first[:, None] < _LONGEST_ANSWER)
                scores = np.where(fits, starts[first, None] + ends[last], -np.inf)
                i, j = np.unravel_index(scores.argmax(), scores.shape)
                text = contexts[owner][window.offsets[first[i]][0] : window.offsets[last[j]][1]]
                best[owner] = max(best[owner], (scores[i, j], text))
        return [text for _, text in best]

    def _padded(self, encoded: Any, name: str, rows: list[int]) -> np.ndarray:
        """The tokenizer's own `pad` is slower. The last row is the longest."""
        values = encoded[name]
        table = np.full((len(rows), len(values[rows[-1]])), self.tokenizer.pad_token_id if name == "input_ids" else 0)
        for padded, row in zip(table, rows):
            padded[: len(values[row])] = values[row]
        return table
