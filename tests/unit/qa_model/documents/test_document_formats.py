"""The text that is read from each kind of document, and what is said of one that cannot be read."""

import random

import pytest

from spanflow.qa_model.documents.formats import read_document
from tests.support.documents import PICTURE, pdf, word

PAGE = """<!doctype html><title>Tab</title><style>p {color: red}</style>
<header>Acme Ltd<nav><a href=/>Home</a></nav></header><script>var due = "never";</script>
<main><header><h1>Re<b>funds</b></h1></header><p>Ask   within
 30&nbsp;days &amp; keep the <i>receipt</i>.<p hidden>Draft<div style="DISPLAY: none">Old</div><!-- a note -->
<table><tr><th>Fee<td><p>5 €</p><p>net</p><tr><th>Desk<td>Zürich</table><ul><li>One<li>Two</ul></main>
<footer>Cookies</footer>"""
SEEN = "Refunds\n\nAsk within 30\xa0days & keep the receipt.\n\nFee | 5 € net\nDesk | Zürich\n\nOne\nTwo"


@pytest.mark.parametrize(
    "content",
    [PAGE.encode(), PAGE.encode("utf-8-sig"), PAGE.encode("utf-16"), f"<meta charset=cp1252>{PAGE}".encode("cp1252")],
    ids=["utf-8", "bom", "utf-16", "declared"],
)
def test_a_web_page_gives_what_a_person_reads_in_it(content):
    assert read_document(content, ".html").text == SEEN


def test_a_page_that_does_not_mark_its_content_keeps_its_header_and_footer():
    content = b"<header>Invoice 7</header><nav>Home</nav><p>Thanks</p><footer>IBAN DE02</footer>"
    assert read_document(content, ".htm").text == "Invoice 7\n\nThanks\n\nIBAN DE02"


def test_a_deeply_nested_page_is_read():
    assert read_document(b"<span>" * 5000 + b"deep", ".html").text == "deep"


def test_markdown_is_read_without_its_markup():
    content = (
        b"# Fees\r\n\r\nPay **Ada**\r\nat [the desk](http://x.example).\r\n\r\n| A | B |\r\n|-|-|\r\n| 1 | 2 |\r\n"
    )
    assert read_document(content, ".md").text == "Fees\n\nPay Ada at the desk.\n\nA | B\n1 | 2"


def test_plain_text_keeps_every_character_so_that_offsets_fit_the_file():
    assert read_document("a\r\n  b".encode("utf-8-sig"), ".txt").text == "a\r\n  b"


def test_a_word_file_gives_its_header_tables_accepted_changes_and_footer_in_order():
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    def edit(document):
        document.sections[0].header.paragraphs[0].text = "Contract 7"
        document.sections[0].footer.paragraphs[0].text = "Acme Ltd"
        table = document.add_table(rows=2, cols=2)
        table.cell(0, 0).merge(table.cell(0, 1)).text = "Terms"
        table.cell(1, 0).text = "Notice"
        table.cell(1, 1).text = "3 months"
        paragraph = document.add_paragraph("Pay ")
        paragraph.add_run("secretly ").font.hidden = True
        for xml in (
            "<w:del {}><w:r><w:delText>Bob</w:delText></w:r></w:del>",
            "<w:ins {}><w:r><w:t>Ada</w:t></w:r></w:ins>",
            "<w:sdt {}><w:sdtContent><w:r><w:tab/><w:t>today</w:t></w:r></w:sdtContent></w:sdt>",
        ):
            paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))

    text = read_document(word("Intro", edit=edit), ".docx").text
    assert text == "Contract 7\n\nIntro\n\nTerms\nNotice | 3 months\n\nPay Ada today\n\nAcme Ltd"


def test_a_pdf_joins_wrapped_lines_and_knows_its_pages():
    document = read_document(pdf("Terms\nThe goods are deliv-\nered by the firm of Ada\nLovelace.", "", "End"), ".pdf")
    assert document.text == "Terms\nThe goods are delivered by the firm of Ada Lovelace.\n\nEnd"
    assert [document.page_at(document.text.index(text)) for text in ("Terms", "Lovelace", "End")] == [1, 1, 3]
    assert document.problem is None


def test_the_short_lines_of_a_form_stay_apart():
    assert read_document(pdf("Total: 120\nDue: 3 May"), ".pdf").text == "Total: 120\nDue: 3 May"


def test_a_filled_form_gives_each_value_that_it_shows_after_its_label():
    elsewhere = "/Rect [100 100 300 112]"
    fields = [
        "/FT /Tx /T (Text1) /V (Lovelace) /Rect [100 787 300 797]",
        f"/FT /Tx /T (Text2) /TU (Town:) /V (Z\xfcrich) {elsewhere}",
        f"/FT /Btn /T (Member) /V /Yes /AS /Yes /AP << /N << /Yes 4 0 R >> >> {elsewhere}",
        f"/FT /Btn /T (Retired) /V /Off {elsewhere}",
        f"/FT /Tx /T (Blank) {elsewhere}",
        f"/FT /Tx /T (Hidden) /V (draft) /F 2 {elsewhere}",
        f"/FT /Tx /T (Password) /V (secret) /Ff 8192 {elsewhere}",
    ]
    text = read_document(pdf("Surname:\nThanks", fields=fields), ".pdf").text
    assert text == "Surname:\nThanks\nSurname: Lovelace\nTown: Zürich\nMember: Yes"


def test_a_pdf_with_a_scanned_page_is_read_and_names_that_page():
    document = read_document(pdf("Cover", PICTURE), ".pdf")
    assert document.text.strip() == "Cover"
    assert document.problem.endswith("only the others were read: 2")


@pytest.mark.parametrize(
    ("content", "suffix", "problem"),
    [
        (pdf(PICTURE), ".pdf", "is a scan"),
        (pdf("Secret", encrypted=True), ".pdf", "is encrypted"),
        (b"<html>404</html>", ".pdf", "is damaged"),
        (b"PK\x03\x04 cut off", ".docx", "is damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ".docx", "is encrypted"),
        ("Zürich".encode("cp1252"), ".txt", "not UTF-8"),
        ("Bern".encode("utf-16-le"), ".md", "not UTF-8"),
        (b"", ".txt", "is empty"),
        (b"<script>app()</script>", ".html", "has no text"),
        (b"{\\rtf1}", ".rtf", "format is not read"),
        (b"a" * 10_000_001, ".txt", "longer than the limit"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_says_why(content, suffix, problem):
    document = read_document(content, suffix)
    assert document.text == ""
    assert problem in document.problem


@pytest.mark.parametrize("suffix", [".pdf", ".docx", ".html"])
def test_a_damaged_file_gives_text_or_a_problem_and_never_an_exception(suffix):
    clean = {".pdf": pdf("One", "Two"), ".docx": word("One"), ".html": PAGE.encode()}[suffix]
    rng = random.Random(0)
    for _ in range(25):
        at = rng.randrange(len(clean))
        document = read_document(clean[:at] + rng.randbytes(8) + clean[at + rng.choice([8, 10**6]) :], suffix)
        assert document.text or document.problem
