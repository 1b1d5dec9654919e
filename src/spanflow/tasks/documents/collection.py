"""`Documents`: a team's files, read and indexed, to be asked questions."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanflow.data.documents import anchored
from spanflow.qa_model.documents import index
from spanflow.qa_model.documents.answers import DocumentAnswer, find_answers
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import value_digest
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.documents.folders import work_in_folder
from spanflow.tasks.documents.texts import Texts, texts_key, update_texts

if TYPE_CHECKING:
    from spanflow.qa_model.inference.reader import Reader

log = logging.getLogger(__name__)


class Documents:
    """The documents of some sources: files, folders, globs or URLs. Only those that the cache lacks are read.

    It holds no model, so any reader can answer from it. Threads may share one.
    """

    def __init__(self, sources: str | Path | Sequence[str | Path]) -> None:
        self._sources = anchored(sources)
        self._texts, self.retriever = self._update()
        self._texts.warn_of_unreadable_files()

    def __len__(self) -> int:
        return len(self._texts.digests)

    @property
    def unreadable(self) -> dict[str, str]:
        """The reason for each file of which all, or a part, could not be read."""
        return self._texts.unreadable

    def summary(self) -> dict[str, Any]:
        """What a command's JSON says about its documents."""
        return {"documents": len(self), "unreadable": self.unreadable}

    def refresh(self) -> bool:
        """Look at the sources again, and return whether anything has changed. Other threads may go on asking."""
        before = self._texts
        self._texts, self.retriever = self._update()
        if self._texts.unreadable != before.unreadable:
            self._texts.warn_of_unreadable_files()
        return (self._texts.digests, self._texts.unreadable) != (before.digests, before.unreadable)

    def text(self, file: str) -> str:
        """The extracted text of a file, which the offsets of its answers count."""
        if file not in self._texts.digests:
            raise SpanflowError(f"There is no readable document named {file}.")
        return _document(self._texts, file).text

    def answer(self, reader: Reader, question: str, *, min_score: float = 0.0) -> DocumentAnswer:
        """Return the best answer in any document. It is empty if there is none, or if it scores below `min_score`."""
        return self.top(reader, question, top_k=1, min_score=min_score)[0]

    def top(self, reader: Reader, question: str, top_k: int = 3, *, min_score: float = 0.0) -> list[DocumentAnswer]:
        """Return up to `top_k` answers that do not overlap, best first. If there is no answer, the first is empty."""
        return self.top_many(reader, [question], top_k, min_score)[0]

    def top_many(
        self, reader: Reader, questions: Sequence[str], top_k: int = 1, min_score: float = 0.0
    ) -> list[list[DocumentAnswer]]:
        """Return `top` for each question."""
        return find_answers(reader, self.retriever, questions, top_k, min_score)

    def _update(self) -> tuple[Texts, index.Retriever]:
        """Run the read stage and the index stage. The texts are held throughout, so that the two agree."""
        read_key = texts_key(self._sources)
        inputs = {"texts": read_key.digest}
        index_key = CacheKey.for_code("index", module=index.__name__, libraries=["tantivy"], inputs=inputs)

        def read_and_index(texts_folder: Path) -> tuple[Texts, index.Retriever]:
            texts = update_texts(texts_folder, self._sources)
            return texts, work_in_folder(index_key, lambda folder: _indexed(folder, texts))

        return work_in_folder(read_key, read_and_index)


def _indexed(folder: Path, texts: Texts) -> index.Retriever:
    files = {value_digest([name, digest]): name for name, digest in texts.digests.items()}
    added = index.update_index(folder, files, lambda name: _document(texts, name))
    if added:
        log.info("Indexed %s of %s documents.", f"{added:,}", f"{len(files):,}")
    return index.Retriever(folder)


def _document(texts: Texts, name: str) -> Document:
    document = texts.get(name)
    if document is None:
        raise SpanflowError(f"{name} has changed since it was read. Call refresh().")
    return document
