"""The text of a Word file: its headers, its body, its notes and its footers, with tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

from spanflow.qa_model.data.formats import limits
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.formats.layout import Break, laid_out

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # how a .doc file starts, and also a .docx file that has a password
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_BREAKS = {
    "p": Break.PARAGRAPH,
    "tbl": Break.PARAGRAPH,
    "tr": Break.LINE,
    "tc": Break.CELL,
    "br": Break.LINE,
    "cr": Break.LINE,
    "tab": Break.SPACE,
    "ptab": Break.SPACE,
}
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rt"}  # a Fallback repeats a text box for older programs


def word_document(content: bytes) -> Document:
    if content.startswith(_COMPOUND_FILE):
        raise ValueError("it is encrypted, or is in Word's older format (save it as .docx, without a password)")
    try:
        parts = _parts(content)
    except limits.LimitError:
        raise
    except Exception:  # zipfile, zlib, lxml and python-docx each have errors of their own
        raise ValueError("it is damaged, or is not a Word file") from None
    texts = dict.fromkeys(laid_out(part, _expand) for part in parts)  # sections often repeat a header
    return Document(Break.PARAGRAPH.value.join(filter(None, texts)))


def _parts(content: bytes) -> list[Any]:
    """The XML of each part that has text, in reading order."""
    import docx
    from docx.oxml import parse_xml

    members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    limits.require_size(sum(member.file_size for member in members), len(content), limits.WHOLE_FILE_BYTES)
    document = docx.Document(io.BytesIO(content))

    def related(*kinds: str) -> list[Any]:
        links = [link for link in document.part.rels.values() if link.reltype.rpartition("/")[2] in kinds]
        return [parse_xml(link.target_part.blob) for link in links]

    return [*related("header"), document.element, *related("footnotes", "endnotes"), *related("footer")]


def _expand(element: Any) -> tuple[Break, Iterable[Any]]:
    """python-docx's own `text` would leave out insertions, content controls and text boxes."""
    name = str(element.tag).rpartition("}")[2]
    if name == "t":
        return Break.NONE, [element.text or ""]
    if name == "noBreakHyphen":
        return Break.NONE, ["-"]
    if name in _UNSEEN or (name == "r" and _is_hidden(element)):
        return Break.NONE, []
    return _BREAKS.get(name, Break.NONE), element


def _is_hidden(run: Any) -> bool:
    flag = run.find(f"{_W}rPr/{_W}vanish")
    return flag is not None and flag.get(f"{_W}val") not in ("0", "false", "off")
