"""The model architectures, one file each. All implement `SpanModel`, in `base.py`."""

from spanflow.qa_model.models.affinity import Affinity
from spanflow.qa_model.models.base import SpanModel
from spanflow.qa_model.models.bilinear import Bilinear
from spanflow.qa_model.models.coattention import Coattention
from spanflow.qa_model.models.transformer import Transformer
from spanflow.qa_model.models.word_model import WordModel

WORD_MODELS: dict[str, type[WordModel]] = {"bilinear": Bilinear, "affinity": Affinity, "coattention": Coattention}
ARCHITECTURES: dict[str, type[SpanModel]] = {"transformer": Transformer, **WORD_MODELS}
