"""Saving a trained Hugging Face model as a bundle, so that whatever takes a bundle can take `hf:NAME` too."""

from pathlib import Path

import numpy as np

from spanflow.qa_model.bundle import BundleMetadata
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import Transformer


def import_hf_reader(name: str, folder: Path) -> None:
    """Write the question-answering model `name`, from the hub or a local folder, as a bundle in `folder`."""
    reader = Reader.from_hugging_face(name, device="cpu")
    assert isinstance(reader.model, Transformer)
    revision = revision_of(name)
    SubwordTokenizer.from_encoder(name, revision, save_to=folder)
    reader.model.save(folder)
    metadata = BundleMetadata(
        architecture="transformer",
        reader_config=reader.config,
        origin={"revision": revision},
        unknown_data=reader.unknown_data,
    )
    no_fingerprints = np.empty(0, np.uint64)  # its training passages are unknown
    metadata.save(folder, no_fingerprints)
