"""The work of `spanflow predict`: answering files of questions."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spanflow.data.outputs import destination
from spanflow.data.sources import local_copies
from spanflow.qa_model.data.formats import Columns
from spanflow.qa_model.data.formats.writers import output_format
from spanflow.qa_model.documents.batch import DocumentPredictor
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.inference.batch import SQUAD_JSON, BatchPredictor, Counts
from spanflow.tasks.documents.collection import Documents
from spanflow.tasks.registry.model_ref import ModelRef


def predict(
    model: ModelRef,
    sources: Sequence[str],
    out: str,
    top_k: int,
    abstain: bool,
    columns: Columns,
    offload: Callable[[ModelRef, BatchPredictor, bool], tuple[Path, Counts] | None] | None = None,
    min_score: float = 0.0,
    docs: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the answers to `out`, and return counts. `offload` may have another machine write them, and say where.

    With `docs`, the answers come from those documents, and not from passages in the sources.
    """
    if not sources:
        raise SpanflowError("There is nothing to predict: `data` names no source.")
    out_format = output_format(out, also=[SQUAD_JSON])
    with destination(out, sources) as out_path, local_copies(sources, test=True, frozen=True) as files:
        documents = Documents(docs) if docs else None
        if documents:
            columns = {**columns, "passage_optional": True}
            predictor: BatchPredictor = DocumentPredictor(
                files, columns, out_format, top_k, min_score, retriever=documents.retriever
            )
        else:
            predictor = BatchPredictor(files, columns, out_format, top_k, min_score)
        predictor.validate()
        written_elsewhere = offload(model, predictor, abstain) if offload and not documents else None
        if written_elsewhere:
            their_file, counts = written_elsewhere
            shutil.copyfile(their_file, out_path)
        else:
            characters = None if documents else predictor.characters
            counts = predictor.write(model.reader(abstain, characters), out_path)
    return {
        "model": model.label,
        "out": redact(out),
        "total": counts.total,
        "answered": counts.total - counts.failed,
        "empty": counts.empty,
        "failed": counts.failed,
        "errors": counts.errors,
        **(documents.summary() if documents else {}),
    }
