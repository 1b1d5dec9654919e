"""Small documents in each format, and a model whose answers are known beforehand."""

import io
import re

import numpy as np

from spanflow.qa_model.inference.postprocess import WindowLogits
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.reader_config import ReaderConfig

PICTURE = None  # in place of a page's text
_PASSWORD = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >> /ID [<00> <00>]"


def pdf(*pages, encrypted=False, fields=()):
    """The bytes of a PDF file with these texts on its pages. Each page shows the form's `fields`, given as PDF code."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    widgets = " ".join(f"{3 + 2 * len(pages) + number} 0 R" for number in range(len(fields)))
    form = f"/AcroForm << /Fields [{widgets}] >>" if fields else ""
    objects = [f"<< /Type /Catalog /Pages 2 0 R {form} >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for text in pages:
        if text is PICTURE:
            stream = "500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI"
        else:
            stream = "BT /F 10 Tf 12 TL 20 800 Td " + " ".join(f"({line}) '" for line in text.split("\n")) + " ET"
        font = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
        contents = f"/Contents {len(objects) + 2} 0 R /Annots [{widgets}]"
        objects.append(f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] {font} {contents} >>")
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
    objects += [f"<< /Type /Annot /Subtype /Widget {field} >>" for field in fields]
    body = "%PDF-1.4\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer << /Size {len(objects) + 1} /Root 1 0 R {_PASSWORD if encrypted else ''} >>"
    return f"{body}{table}{trailer}\nstartxref\n{len(body)}\n%%EOF".encode("latin-1")


def word(*paragraphs, edit=None):
    """The bytes of a Word file with these paragraphs. `edit` may add more to the document."""
    import docx

    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    if edit:
        edit(document)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


class CapitalsReader(Reader):
    """A reader that stands in for a model: to any question it answers with the first run of words in capitals."""

    def __init__(self):
        super().__init__(model=None, config=ReaderConfig(abstain_below=0.0))

    def refusals(self, questions):
        return [None] * len(questions)

    def window_logits(self, questions, passages):
        for row, passage in enumerate(passages):
            starts, ends = np.array([word.span() for word in re.finditer(r"\w+", passage)]).T
            logits = np.full((1 + len(starts), 2), -10.0)
            logits[0] = 0
            if run := re.search(r"\b[A-Z]{2,}\b(?:\W+[A-Z]{2,}\b)*", passage):
                logits[1 + starts.tolist().index(run.start()), 0] = 10
                logits[1 + ends.tolist().index(run.end()), 1] = 10
            yield row, WindowLogits(starts, ends, logits)
