"""A reader from the Hugging Face hub as a bundle, so that whatever takes a bundle takes it too."""

from pathlib import Path

import numpy as np

from spanflow.qa_model.bundle import BundleMetadata
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import Transformer


def import_hf_reader(name: str, folder: Path) -> None:
    reader, revision = Reader.from_hugging_face(name, "cpu"), revision_of(name)
    assert isinstance(reader.model, Transformer)
    SubwordTokenizer.from_encoder(name, revision, save_to=folder)
    reader.model.save(folder)
    card = BundleMetadata("transformer", reader.reading, {"revision": revision}, unknown_data=reader.unknown_data)
    card.save(folder, np.empty(0, np.uint64))
