"""Batch prediction from documents: the files of questions need no passages, and any that they have are ignored."""

from dataclasses import dataclass, field
from typing import Any

from spanflow.qa_model.documents.answers import DOCUMENT_ANSWER_FIELDS, document_record, find_answers
from spanflow.qa_model.documents.index import Retriever
from spanflow.qa_model.inference.batch import BatchPredictor, InputRow
from spanflow.qa_model.inference.reader import Reader


@dataclass
class DocumentPredictor(BatchPredictor):
    """One `predict --docs` job. In its output `file` is the answer's document, as it is for `ask`."""

    ANSWER_COLUMNS = DOCUMENT_ANSWER_FIELDS
    INPUT_FILE_COLUMN = "question_file"

    retriever: Retriever = field(kw_only=True)

    def answer(self, reader: Reader, rows: list[InputRow]) -> list[dict[str, Any]]:
        found = find_answers(reader, self.retriever, [row.question for row in rows], self.top_k, self.min_score)
        return [document_record(answers, self.top_k) for answers in found]
