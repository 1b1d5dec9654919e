"""Reading a file's text. Its suffix picks the reader, and each reader imports its library only when it is called."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.formats.html import html_document, markdown_document
from spanflow.qa_model.documents.formats.pdf import pdf_document
from spanflow.qa_model.documents.formats.word import word_document

LIBRARIES = ["markdown-it-py", "pypdfium2", "python-docx", "selectolax"]
MAX_FILE_BYTES = 500 * limits.MEGABYTE
_NOT_UTF_8 = "it is not UTF-8 text (save it as UTF-8)"


def _text_document(content: bytes) -> Document:
    return Document(_decoded(content))


def _markdown_document(content: bytes) -> Document:
    return markdown_document(_decoded(content))


def _decoded(content: bytes) -> str:
    if b"\0" in content:
        raise ValueError(_NOT_UTF_8)
    return content.decode("utf-8-sig")


_READERS: dict[str, Callable[[bytes], Document]] = {
    ".txt": _text_document,
    ".md": _markdown_document,
    ".markdown": _markdown_document,
    ".html": html_document,
    ".htm": html_document,
    ".pdf": pdf_document,
    ".docx": word_document,
}
SUFFIXES = tuple(_READERS)
# Documents that cannot be read. A folder's are named, so that nobody takes them for searched.
UNREAD_SUFFIXES = (".doc", ".docm", ".rtf", ".odt", ".pages", ".ppt", ".pptx", ".epub", ".eml", ".msg", ".tif", ".tiff")


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def read_document(content: bytes, suffix: str) -> Document:
    """Read a file's bytes. One that cannot be read gives a document with no text, and a `problem` that says why."""
    try:
        return _read(content, suffix)
    except UnicodeDecodeError:
        return Document("", problem=_NOT_UTF_8)
    except ValueError as error:
        return Document("", problem=str(error))


def _read(content: bytes, suffix: str) -> Document:
    if suffix not in _READERS:
        raise ValueError(f"its format is not read (save it as one of {', '.join(SUFFIXES)})")
    if not content:
        raise ValueError("it is empty")
    document = _READERS[suffix](content)
    limits.require_length(document.text, "text", limits.PASSAGE_CHARACTERS)
    if not document.text.strip():
        return replace(document, text="", problem=document.problem or "it has no text")
    return document
