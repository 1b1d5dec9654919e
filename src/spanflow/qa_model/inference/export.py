"""Exporting a transformer bundle as a folder that needs no spanflow: for transformers, or for ONNX Runtime."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from spanflow.qa_model.bundle import BundleMetadata, tokenizer_files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained, pretrained_network

Format = Literal["hf", "onnx"]

_ONNX_OUTPUTS = ["start_logits", "end_logits"]
_MAX_LOGIT_ERROR = 1e-2  # between the ONNX graph and the torch model
_USAGE = {
    "hf": "Load it with `AutoTokenizer` and `AutoModelForQuestionAnswering`.",
    "onnx": "`model.onnx` takes what `AutoTokenizer` gives for a batch, and returns start and end logits. "
    "Keep `model.onnx.data` beside it, if there is one.",
}


def export(bundle: Path, out: Path, form: Format, title: str, sections: dict[str, dict[str, Any]]) -> None:
    """Write the model, its tokenizer and a model card into the folder `out`.

    `sections` go into the model card, by heading: what is known of the model's data, settings and scores.
    """
    metadata = BundleMetadata.load(bundle)
    if metadata.architecture != "transformer":
        raise SpanflowError(
            f"Only a transformer can be exported, and the architecture of {title} is {metadata.architecture}."
        )
    for name in (*tokenizer_files(bundle), "config.json"):
        shutil.copyfile(bundle / name, out / name)
    if form == "hf":
        for path in bundle.glob("model*.safetensors*"):
            shutil.copyfile(path, out / path.name)
    else:
        _write_onnx(bundle, out / "model.onnx")
    model_card = _model_card(metadata, form=form, title=title, sections=sections)
    (out / "README.md").write_text(model_card, encoding="utf-8")


def _write_onnx(bundle: Path, path: Path) -> None:
    """Trace the model into an ONNX file, and check that the file gives the same logits.

    Tracing can freeze a size into the graph, so the check uses a batch of another shape.
    """
    import torch
    from transformers import AutoTokenizer

    network, _ = pretrained_network(str(bundle), revision=None, attn_implementation="eager")
    tokenizer = pretrained(AutoTokenizer, str(bundle), revision=None)
    trace_batch = _example_batch(tokenizer, rows=2)
    check_batch = _example_batch(tokenizer, rows=3)
    input_names = list(trace_batch)

    class PositionalInputs(torch.nn.Module):
        """The network with plain tuples for its inputs and outputs, as tracing needs."""

        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return self.network(**dict(zip(input_names, inputs))).to_tuple()

    model = PositionalInputs().eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _staged(path) as traced:
        torch.onnx.export(
            model,
            tuple(trace_batch.values()),
            str(traced),  # given a Path, the exporter cannot write over 2 GB
            input_names=input_names,
            output_names=_ONNX_OUTPUTS,
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in (*input_names, *_ONNX_OUTPUTS)},
            dynamo=False,  # this exporter is deprecated, but the dynamo one takes about ten times as long
        )
        expected_logits = np.array(model(*check_batch.values()))
    error = np.abs(_run_onnx(path, check_batch) - expected_logits).max()
    if error > _MAX_LOGIT_ERROR:
        raise SpanflowError(f"This encoder does not convert to ONNX: its logits change by up to {error:.2g}.")


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """Yield where to export a model that is then moved to `path`.

    An ONNX file holds at most 2 GB. Past that the exporter writes a file for each weight, and these are made into one.
    """
    import onnx

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        traced = Path(scratch) / path.name
        yield traced
        if list(traced.parent.iterdir()) == [traced]:
            traced.rename(path)
        else:
            weights = path.with_name(f"{path.name}.data")
            weights.touch()  # with the usual permissions, where onnx would keep it private
            onnx.save(onnx.load(traced), path, save_as_external_data=True, location=weights.name)


def _example_batch(tokenizer: Any, rows: int) -> dict[str, Any]:
    """Return a batch of torch tensors whose rows differ in length, so that it has padding."""
    questions = ["Who?"] * rows
    passages = ["Ada drew it. " * (1 + 9 * row) for row in range(rows)]
    return dict(tokenizer(questions, passages, padding=True, return_tensors="pt"))


def _run_onnx(path: Path, batch: dict[str, Any]) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {node.name: batch[node.name].numpy() for node in session.get_inputs()}
    return np.array(session.run(_ONNX_OUTPUTS, inputs))


def _model_card(metadata: BundleMetadata, form: Format, title: str, sections: dict[str, dict[str, Any]]) -> str:
    """Return the Markdown of a Hugging Face model card."""
    front_matter = {"library_name": "transformers", "pipeline_tag": "question-answering", "tags": ["spanflow"]}
    origin = {"model": title, **metadata.origin, "also_learnt_from_the_data_of": list(metadata.unknown_data)}
    parts = [
        f"---\n{yaml.safe_dump(front_matter)}---\n",
        f"# An extractive question-answering model\n\n{_USAGE[form]}\n",
        _yaml_block({name: value for name, value in origin.items() if value}),
    ]
    for heading, values in sections.items():
        if values:
            parts.append(f"## {heading}\n\n{_yaml_block(values)}")

    parts.append(
        "## Windows and decoding\n\nspanflow cuts passages into windows and picks spans as below, with sizes in "
        "tokens. Other ways of decoding will score a little differently.\n"
    )
    parts.append(_yaml_block(asdict(metadata.reader_config)))
    if metadata.int8 and sections:
        parts.append("The scores are those of its int8 form. This folder holds the full model.\n")
    return "\n".join(parts)


def _yaml_block(values: dict[str, Any]) -> str:
    """Return YAML as an indented code block. Unlike a fenced block, no name that a user chose can end it."""
    lines = yaml.safe_dump(values, sort_keys=False, width=200).splitlines()
    return "".join(f"    {line}\n" for line in lines)
