"""What has been filled in on a PDF form. A file keeps that apart from the text of its pages."""

import ctypes
from collections.abc import Callable
from typing import Any

_UNCHECKED = "Off"


def filled_fields(page: Any, text_page: Any) -> list[str]:
    """A line such as `Surname: Lovelace` for each of the page's fields that shows a value."""
    from pypdfium2 import raw

    lines = []
    for index in range(raw.FPDFPage_GetAnnotCount(page) if page.formenv else 0):
        field = raw.FPDFPage_GetAnnot(page, index)
        lines.append(_line(page.formenv, field, text_page))
        raw.FPDFPage_CloseAnnot(field)
    return list(dict.fromkeys(filter(None, lines)))  # each radio button of a group has the group's value


def _line(form: Any, field: Any, text_page: Any) -> str | None:
    from pypdfium2 import raw

    value = _text(raw.FPDFAnnot_GetFormFieldValue, form, field)
    kind = raw.FPDFAnnot_GetFormFieldType(form, field)
    is_button = kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
    is_hidden = raw.FPDFAnnot_GetFlags(field) & raw.FPDF_ANNOT_FLAG_HIDDEN
    is_password = raw.FPDFAnnot_GetFormFieldFlags(form, field) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    if not value or is_hidden or is_password or (is_button and value == _UNCHECKED):
        return None

    label = _text(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
    if not label and not is_button:  # what is printed before a button is often another button's label
        label = _printed_before(field, text_page)
    label = label or _text(raw.FPDFAnnot_GetFormFieldName, form, field)
    return f"{label.rstrip(':')}: {value}"


def _printed_before(field: Any, text_page: Any) -> str:
    from pypdfium2 import raw

    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(field, box)
    printed = text_page.get_text_bounded(bottom=box.bottom, right=box.left, top=box.top)
    return " ".join(printed.split()).strip("_. ")


def _text(getter: Callable[..., int], form: Any, field: Any) -> str:
    """Call one of PDFium's getters, which says how many bytes of UTF-16 it has, and then writes them."""
    size = getter(form, field, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(form, field, buffer, size)
    return " ".join(bytes(buffer).decode("utf-16-le", errors="replace").rstrip("\0").split())
