"""The work of `spanflow evaluate`: scoring a model on any source. Only documents need a workspace."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spanflow.data.sources import local_copies
from spanflow.qa_model.data.check import CheckResult, check
from spanflow.qa_model.data.formats import Columns
from spanflow.tasks.registry.model_ref import ModelRef

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader

log = logging.getLogger(__name__)


def evaluate_model(model: ModelRef, sources: Sequence[str], columns: Columns) -> dict[str, Any]:
    from spanflow.qa_model.evaluation.evaluate import evaluate_reader

    checked = questions_to_score(sources, columns)
    reader = _reader_for(model, checked)
    _, scores, cost = evaluate_reader(reader, checked.kept)
    return {"model": model.label, **scores, **cost, "rejected": len(checked.rejected)}


def evaluate_on_documents(
    model: ModelRef, sources: Sequence[str], columns: Columns, docs: Sequence[str]
) -> dict[str, Any]:
    """Score retrieval and reading together. Any passages that the questions have are not read."""
    from spanflow.qa_model.evaluation.retrieval import evaluate_retrieval
    from spanflow.tasks.documents.collection import Documents

    checked = questions_to_score(sources, {**columns, "passage_optional": True})
    documents = Documents(docs)
    reader = _reader_for(model, checked)
    scores = evaluate_retrieval(reader, documents.retriever, checked.kept)
    return {"model": model.label, **scores, "rejected": len(checked.rejected), **documents.summary()}


def questions_to_score(sources: Sequence[str], columns: Columns) -> CheckResult:
    """Read labelled questions, and refuse them if more than half cannot be scored."""
    with local_copies(sources, test=True) as files:
        checked = check(files, columns, to_score=True)
    checked.require(0.5, "half")
    if checked.rejected:
        log.warning("%d questions cannot be scored. `spanflow check` says why.", len(checked.rejected))
    return checked


def _reader_for(model: ModelRef, checked: CheckResult) -> "Reader":
    reader = model.reader(abstain=checked.kept.has_unanswerable)
    if reader.has_parts and checked.could_be_parts:
        log.warning(
            "This model gives answers in several parts, but the separate spans of %d questions are scored as "
            "alternatives. If they are the parts of one answer, add --set ingest.several_spans=parts.",
            len(checked.could_be_parts),
        )
    return reader
