"""A reader from the Hugging Face hub as a bundle, so that whatever takes a bundle takes it too."""

from pathlib import Path

import numpy as np

from spanflow.qa_model.bundle import Card
from spanflow.qa_model.data.subwords import SubwordTokenizer
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.reader import Reader


def adopt(name: str, folder: Path) -> None:
    reader, revision = Reader.from_hugging_face(name, "cpu"), revision_of(name)
    assert isinstance(reader.model, Transformer)
    SubwordTokenizer.from_encoder(name, revision, save_to=folder)
    reader.model.save(folder)
    card = Card("transformer", reader.reading, {"revision": revision}, unknown_data=reader.unknown_data)
    card.save(folder, np.empty(0, np.uint64))
