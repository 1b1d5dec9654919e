"""Asking a field's question of one document.

The stage's cache key covers this module and all that it imports, so `Reader` must be imported here for real.
"""

from collections.abc import Sequence
from typing import Any

from spanflow.qa_model.documents.answers import evidence
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.inference.reader import Reader


def extract_cells(reader: Reader, questions: Sequence[str], documents: Sequence[Document]) -> list[dict[str, Any]]:
    """Ask each question of the document at the same index. The cell is empty if the model gives no answer.

    The whole document is one passage, so the model reads it as it read its validation data, and its scores mean the
    same. No answer depends on the other documents.
    """
    cells: list[dict[str, Any]] = []
    for answer, document in zip(reader.answer_many(questions, [each.text for each in documents]), documents):
        if not answer.answer:
            cells.append({})
            continue
        cell = {
            "answer": " ".join(answer.text.split()),
            "score": answer.score,
            "page": document.page_at(answer.start),
            "evidence": evidence(document.text, answer),
        }
        cells.append(cell)
    return cells
