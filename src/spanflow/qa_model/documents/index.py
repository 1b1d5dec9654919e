"""The search index: BM25 over the chunks of many documents, kept on disk by tantivy.

The index holds each chunk's own text, so a search needs no other file, and a `Retriever` goes on working whatever
another process does to the folder.
"""

import json
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import tantivy
from tantivy import Filter, Occur, Query

from spanflow.qa_model.data.text import UNSPACED
from spanflow.qa_model.documents.chunks import Chunk, chunks_of
from spanflow.qa_model.documents.document import Document

_BY_CHARACTER = f"{UNSPACED}\uac00-\ud7af"  # Korean has spaces, but joins its particles to the noun
_ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(rf"[{_BY_CHARACTER}]|[\w--[_{_BY_CHARACTER}]]+"))
    .filter(Filter.remove_long(100))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)
# Words that ask are rare in documents, so BM25 would take them for what the question is about.
_STOP_WORDS = frozenset(
    _ANALYZER.analyze(
        "what which who whom when where why how is are was were do does did the a an of in to for and "
        "wer wen wem wann wo warum wie welche welcher welches welchen welchem"
    )
)
_PAIR_WEIGHT = 0.3  # of two neighbouring words of the question. In Chinese, such pairs stand in for its words.
_MAX_QUERY_WORDS = 500
_WRITER_BYTES = 128_000_000
_CHUNKS_PER_COMMIT = 50_000  # the most that a killed run has to index again


@dataclass(frozen=True)
class Excerpt:
    """A chunk that a search has found, with its margins. Offsets count from the start of its document."""

    file: str
    chunk: Chunk
    wide_text: str
    first_page: int | None  # where `wide_text` starts
    later_page_starts: list[int]
    relevance: float  # its BM25 score

    @property
    def text(self) -> str:
        """The chunk without its margins."""
        return self.wide_text[self.chunk.start - self.chunk.wide_start : self.chunk.end - self.chunk.wide_start]

    def page_at(self, offset: int) -> int | None:
        return self.first_page and self.first_page + bisect_right(self.later_page_starts, offset)


class Retriever:
    """Searches an index as it was when it was opened. Threads may share one."""

    def __init__(self, folder: Path) -> None:
        index = _open(folder)
        self._schema = index.schema
        self._searcher = index.searcher()

    def search(self, question: str, limit: int) -> list[Excerpt]:
        """The chunks that match the question best, best first. Of chunks with the same text, only one is given."""
        hits = self._searcher.search(self._query(question), 4 * limit, count=False).hits
        excerpts = [self._excerpt(address, relevance) for relevance, address in hits]
        by_text: dict[str, Excerpt] = {}
        for excerpt in sorted(excerpts, key=lambda excerpt: (-excerpt.relevance, excerpt.file, excerpt.chunk)):
            by_text.setdefault(excerpt.text, excerpt)
        return list(by_text.values())[:limit]

    def _query(self, question: str) -> Query:
        """The query is built from the question's words and never parsed, so no character in it has a meaning."""
        words = _ANALYZER.analyze(_searchable(question))[:_MAX_QUERY_WORDS]
        telling = [word for word in words if word not in _STOP_WORDS] or words
        queries = [Query.term_query(self._schema, "words", word, "freq") for word in dict.fromkeys(telling)]
        for pair in dict.fromkeys(pairwise(words)):
            if not _STOP_WORDS.issuperset(pair):
                queries.append(Query.boost_query(Query.phrase_query(self._schema, "words", list(pair)), _PAIR_WEIGHT))
        return Query.boolean_query([(Occur.Should, query) for query in queries])

    def _excerpt(self, address: tantivy.DocAddress, relevance: float) -> Excerpt:
        file, chunk, wide_text, first_page, later_page_starts = json.loads(self._searcher.doc(address)["excerpt"][0])
        return Excerpt(file, Chunk(*chunk), wide_text, first_page, later_page_starts, relevance)


def update_index(folder: Path, files: Mapping[str, str], document_of: Callable[[str], Document]) -> int:
    """Make the index hold just these files, and return how many had to be added.

    `files` maps a key, which changes whenever a file's name or content does, to the file's name. A commit holds whole
    documents and is atomic, so the index itself always says what is left to do.
    """
    index = _open(folder)
    counts = index.searcher().terms_with_prefix("key", "", filter_query=Query.all_query())
    indexed = {key for key, live_chunks in counts if live_chunks}
    if indexed == files.keys():
        return 0

    new_keys = [key for key in files if key not in indexed]
    writer = index.writer(_WRITER_BYTES, num_threads=1)
    try:
        for key in indexed - files.keys():
            writer.delete_documents_by_term("key", key)
        uncommitted = 0
        for key in new_keys:
            for entry in _entries(key, files[key], document_of(files[key])):
                writer.add_document(entry)
                uncommitted += 1
            if uncommitted >= _CHUNKS_PER_COMMIT:
                writer.commit()
                uncommitted = 0
        writer.commit()
    finally:
        writer.wait_merging_threads()  # this also frees the index for the next writer
    return len(new_keys)


def _entries(key: str, file: str, document: Document) -> Iterator[tantivy.Document]:
    """An entry for each chunk. The file's name is searched too, since a question often names its document."""
    title = file.rpartition(".")[0]
    for chunk in chunks_of(document.text):
        first_page = document.page_at(chunk.wide_start)
        later_page_starts = document.page_starts[first_page : document.page_at(chunk.wide_end)]
        excerpt = [file, chunk, document.text[chunk.wide_start : chunk.wide_end], first_page, later_page_starts]
        entry = tantivy.Document()
        entry.add_text("key", key)
        entry.add_text("words", _searchable(f"{title}\n{document.text[chunk.start : chunk.end]}"))
        entry.add_bytes("excerpt", json.dumps(excerpt, ensure_ascii=False).encode())
        yield entry


def _searchable(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\xad", "")  # a soft hyphen is not seen, and splits no word


def _open(folder: Path) -> tantivy.Index:
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("key", tokenizer_name="raw", index_option="basic")
    schema.add_text_field("words", tokenizer_name="words")
    schema.add_bytes_field("excerpt", stored=True)
    index = tantivy.Index(schema.build(), str(folder))
    index.register_tokenizer("words", _ANALYZER)
    index.config_reader("manual")  # or a thread would watch the folder
    return index
