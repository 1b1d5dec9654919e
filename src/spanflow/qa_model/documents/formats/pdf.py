"""The text of a PDF file, page by page."""

import logging
import re
from itertools import accumulate
from typing import Any

from spanflow.qa_model.data.text import UNSPACED
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.formats.pdf_forms import filled_fields

_BETWEEN_PAGES = "\n"
_MAX_PAGES_NAMED = 10
_SOFT_HYPHEN = re.compile("[\x02\xad\ufffe]\n?")  # PDFium's marks for a word that the end of a line has split
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f]")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_ENDS_UNSPACED = re.compile(f"[{UNSPACED}，、。]$")
_FULL_LINE = 0.8  # of the length of the page's longest line
_NARROWEST_COLUMN = 40  # in bytes of UTF-8. On a page with only shorter lines, such as a form, none has wrapped.


def pdf_document(content: bytes) -> Document:
    import pypdfium2 as pdfium

    logging.getLogger("pypdfium2").setLevel(logging.ERROR)  # it warns of XFA forms, whose plain fields are still read
    texts = []
    scans = []
    try:
        with pdfium.PdfDocument(content) as pdf:
            pdf.init_forms()
            for number, page in enumerate(pdf, start=1):
                text_page = page.get_textpage()
                printed = _printed_text(text_page)
                texts.append("\n".join([printed, *filled_fields(page, text_page)]).strip())
                if not printed and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                    scans.append(number)
                page.close()
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise ValueError("it is encrypted (save it without a password)") from None
        raise ValueError("it is damaged, or is not a PDF file") from None

    if scans and not any(texts):
        raise ValueError("it is a scan, with no text (run OCR on it)")
    page_starts = list(accumulate((len(text) + len(_BETWEEN_PAGES) for text in texts[:-1]), initial=0))
    return Document(_BETWEEN_PAGES.join(texts), page_starts, problem=_describe_scans(scans))


def _printed_text(text_page: Any) -> str:
    text = text_page.get_text_bounded().replace("\r\n", "\n")
    text = _CONTROL_CHARACTERS.sub(" ", _SOFT_HYPHEN.sub("", text))
    return _unwrapped(text.translate(_LIGATURES))


def _unwrapped(text: str) -> str:
    """Join each line that only the page's width has ended to the next. A short line is a heading, a row or an end."""
    lines = [line.strip() for line in text.split("\n")]
    width = max(_NARROWEST_COLUMN, *(len(line.encode()) for line in lines))
    pieces = []
    for line, following in zip(lines, [*lines[1:], ""]):
        if len(line.encode()) >= _FULL_LINE * width or following[:1].islower():
            pieces.append(line if _ENDS_UNSPACED.search(line) else f"{line} ")
        else:
            pieces.append(f"{line}\n")
    return "".join(pieces).strip()


def _describe_scans(pages: list[int]) -> str | None:
    if not pages:
        return None
    named = ", ".join(map(str, pages[:_MAX_PAGES_NAMED]))
    more = f" and {len(pages) - _MAX_PAGES_NAMED} more" if len(pages) > _MAX_PAGES_NAMED else ""
    return f"these pages are pictures with no text, and only the others were read: {named}{more}"
