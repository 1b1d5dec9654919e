"""Loading a trained Hugging Face model, and saving it as a bundle so that whatever takes one can take `hf:NAME` too."""

from pathlib import Path

import numpy as np

from spanflow.qa_model.bundle import BundleMetadata
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, longest_input
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.reader_config import ReaderConfig, split_token_budget


def load_hf_model(name: str) -> tuple[Transformer, ReaderConfig]:
    """Return the question-answering model `name`, from the hub or a local folder, and a config that fits it."""
    revision = revision_of(name)
    tokenizer = SubwordTokenizer.from_encoder(name, revision)
    model = Transformer.from_reader(name, revision, tokenizer)

    defaults = ReaderConfig()
    room = longest_input(name, revision)
    question_tokens, passage_tokens = split_token_budget(room, defaults.question)
    window = min(defaults.window, passage_tokens)
    overlap = min(defaults.overlap, window // 2)
    return model, ReaderConfig(window=window, overlap=overlap, question=question_tokens, longest_input=room)


def import_hf_reader(name: str, folder: Path) -> None:
    """Write the question-answering model `name` as a bundle in `folder`."""
    model, config = load_hf_model(name)
    revision = revision_of(name)
    SubwordTokenizer.from_encoder(name, revision, save_to=folder)
    model.save(folder)
    metadata = BundleMetadata(
        architecture="transformer",
        reader_config=config,
        origin={"revision": revision},
        unknown_data=[f"hf:{name}"],
    )
    no_fingerprints = np.empty(0, np.uint64)  # its training passages are unknown
    metadata.save(folder, no_fingerprints)
