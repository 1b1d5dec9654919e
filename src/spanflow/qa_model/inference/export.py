"""A transformer bundle as a folder that needs no spanflow: for transformers, or for ONNX Runtime."""

import shutil
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from spanflow.qa_model.bundle import BundleMetadata, tokenizer_files
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.hub import pretrained, pretrained_network

Format = Literal["hf", "onnx"]
_OUTPUTS = ["start_logits", "end_logits"]
_LARGEST_ERROR = 1e-2
_USE = {
    "hf": "Load it with `AutoTokenizer` and `AutoModelForQuestionAnswering`.",
    "onnx": "`model.onnx` takes what `AutoTokenizer` gives for a batch, and returns start and end logits.",
}


def export(bundle: Path, out: Path, form: Format, title: str, sections: dict[str, dict[str, Any]]) -> None:
    """`sections` are what the model card says of the model's data, settings and scores."""
    card = BundleMetadata.load(bundle)
    if card.architecture != "transformer":
        raise SpanflowError(
            f"Only a transformer can be exported, and the architecture of {title} is {card.architecture}."
        )
    for name in (*tokenizer_files(bundle), "config.json"):
        shutil.copyfile(bundle / name, out / name)
    if form == "hf":
        for path in bundle.glob("model*.safetensors*"):
            shutil.copyfile(path, out / path.name)
    else:
        _write_onnx(bundle, out / "model.onnx")
    (out / "README.md").write_text(_model_card(card, form, title, sections), encoding="utf-8")


def _write_onnx(bundle: Path, path: Path) -> None:
    """Tracing can freeze a size into the graph, so it is tried on another batch than it was traced on."""
    import onnxruntime
    import torch
    from transformers import AutoTokenizer

    network = pretrained_network(str(bundle), None, attn_implementation="eager")[0].eval()
    tokenizer = pretrained(AutoTokenizer, str(bundle), None)
    traced, tried = (
        dict(
            tokenizer(
                ["Who?"] * rows,
                ["Ada drew it. " * (1 + 9 * row) for row in range(rows)],
                padding=True,
                return_tensors="pt",
            )
        )
        for rows in (2, 3)
    )

    class InOrder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return self.network(**dict(zip(traced, inputs))).to_tuple()

    model, axes = InOrder().eval(), {name: {0: "batch", 1: "tokens"} for name in (*traced, *_OUTPUTS)}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        options: dict[str, Any] = {"input_names": list(traced), "output_names": _OUTPUTS, "dynamic_axes": axes}
        torch.onnx.export(model, tuple(traced.values()), path, dynamo=False, **options)
        expected = model(*tried.values())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(_OUTPUTS, {each.name: tried[each.name].numpy() for each in session.get_inputs()})
    if (error := np.abs(np.array(found) - np.array(expected)).max()) > _LARGEST_ERROR:
        raise SpanflowError(f"This encoder does not convert to ONNX: its logits come out up to {error:.2g} apart.")


def _model_card(card: BundleMetadata, form: Format, title: str, sections: dict[str, dict[str, Any]]) -> str:
    """Whatever a user named goes into indented blocks, which Markdown cannot be broken out of."""

    def block(value: Any) -> str:
        return "".join(f"    {line}\n" for line in yaml.safe_dump(value, sort_keys=False, width=200).splitlines())

    head = {"library_name": "transformers", "pipeline_tag": "question-answering", "tags": ["spanflow"]}
    reading = asdict(card.reading) | {"calibration": list(card.reading.calibration)}
    origin = {"model": title, **card.origin, "also_learnt_from_the_data_of": list(card.unknown_data) or None}
    parts = [
        f"---\n{yaml.safe_dump(head)}---\n",
        f"# An extractive question-answering model\n\n{_USE[form]}\n",
        block({name: value for name, value in origin.items() if value}),
        *(f"## {name}\n\n{block(values)}" for name, values in sections.items() if values),
        "## Reading\n\nspanflow cuts passages into windows and picks spans as below, with sizes in tokens. "
        "Other ways of decoding will score a little differently.\n",
        block(reading),
        *["The scores are those of its int8 form. This folder holds the full model.\n"] * bool(card.int8 and sections),
    ]
    return "\n".join(parts)
