"""Chunks, the index, and answers from it."""

import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.qa_model.documents.answers import find_answers, retrieve
from spanflow.qa_model.documents.chunks import chunks_of, sentence_around
from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.index import Retriever, update_index
from tests.support.documents import CapitalsReader

PIECES = ["word ", "End. ", "Dr. Who ", "\n", "\n\n", "中文。", "é", "x" * 700, " " * 300]


@pytest.fixture
def indexed(tmp_path):
    def index(documents):
        def document_of(name):
            return documents[name] if isinstance(documents[name], Document) else Document(documents[name])

        update_index(tmp_path, {name: name for name in documents}, document_of)
        return Retriever(tmp_path)

    return index


@given(st.lists(st.sampled_from(PIECES), max_size=80).map("".join))
def test_chunks_cover_the_text_with_no_gap_and_none_is_huge(text):
    chunks = list(chunks_of(text, size=100, overlap=30))
    assert not text or (chunks[0].start, chunks[-1].end) == (0, len(text))
    assert all(a.start < b.start <= a.end < b.end for a, b in pairwise(chunks))
    assert all(each.wide_start <= each.start < each.end <= min(each.wide_end, each.start + 600) for each in chunks)


@pytest.mark.parametrize(
    ("before", "sentence", "after"),
    [
        ("It rained. ", "Then Dr. J. Smith paid 3.50 to X,\nwho left.", " All was well."),
        ("Title\n\n", "Am 3. Mai kam X.", "\nNext line"),
        ("下雨了。", "后来X走了。", "没事了。"),
    ],
)
def test_the_sentence_around_an_answer(before, sentence, after):
    text = before + sentence + after
    assert sentence_around(text, text.index("X"), text.index("X") + 1) == sentence.replace("\n", " ")


@pytest.mark.parametrize(
    ("question", "file"),
    [
        ("Who signs refunds?", "en.txt"),
        ("Wie lang ist die KÜNDIGUNGSFRIST?", "de.txt"),
        ("谁批准退款？", "zh.txt"),
        ("환불 담당자?", "ko.txt"),
        ("What does the Globex contract say?", "globex_contract.txt"),
        ('NOT refund AND key:* -"signed^9 [a TO (', "en.txt"),
    ],
)
def test_a_search_finds_the_document_in_any_script_and_reads_no_syntax(indexed, question, file):
    retriever = indexed(
        {
            "en.txt": "A refund is signed by Ada.",
            "de.txt": "Die Kündigungsfrist beträgt drei Monate.",
            "zh.txt": "退款由经理批准。",
            "zh2.txt": "他退休后批评了贷款标准。",
            "ko.txt": "환불은 담당자가 처리합니다.",
            "globex_contract.txt": "It runs for a year.",
        }
    )
    assert retriever.search(question, 1)[0].file == file


@pytest.mark.parametrize("question", ["Zebra?", "???"])
def test_a_question_that_matches_nothing_has_no_answer(indexed, question):
    [[answer]] = find_answers(CapitalsReader(), indexed({"a.txt": "It is ADA."}), [question])
    assert (answer.answer, answer.file, answer.score) == ("", None, 0)


@pytest.mark.parametrize(
    ("filler", "name"), [("and so on ", "ADA KING OF LOVELACE"), ("So on. ", "ADA KING. LADY BYRON")]
)
def test_an_answer_is_whole_wherever_the_edges_of_chunks_fall(indexed, filler, name):
    """The word that is searched for lies well before or after the answer, so a chunk with only a part can be best."""
    texts = {}
    for shift in range(100):
        gap = filler * (300 // len(filler))
        texts[f"{shift}.txt"] = f"{filler * shift}early{shift} {gap}{name} {gap}late{shift} {filler * 100}"
    retriever = indexed(texts)
    questions = [f"{word}{shift}?" for shift in range(100) for word in ("early", "late")]
    pieces_read = [[excerpt.text for excerpt in retrieve(retriever, question)] for question in questions]
    assert any(name not in "|".join(pieces) and "ADA" in "|".join(pieces) for pieces in pieces_read)

    found = [answers[0] for answers in find_answers(CapitalsReader(), retriever, questions) if answers[0].answer]
    assert {answer.answer for answer in found} == {name}
    assert all(texts[answer.file][answer.start : answer.end] == name for answer in found)


def test_an_answer_has_its_page_and_is_given_once_though_chunks_overlap(indexed):
    page = "Nothing is here. " * 40
    text = f"{page * 3}The owner is ADA. {page}"
    retriever = indexed({"a.pdf": Document(text, page_starts=list(range(0, len(text), len(page))))})
    [[answer, *others]] = find_answers(CapitalsReader(), retriever, ["Who is the owner?"], top_k=5)
    assert (answer.answer, answer.page, answer.sentence) == ("ADA", 4, "The owner is ADA.")
    assert answer.context[answer.start - answer.context_start :].startswith("ADA")
    assert "ADA" not in [other.answer for other in others]


def test_the_better_match_wins_when_the_reader_is_as_sure_of_both(indexed):
    retriever = indexed({"a.txt": "The ferry is old and owned by BOB. So on.", "b.txt": "The ferry is owned by ADA."})
    [answers] = find_answers(CapitalsReader(), retriever, ["Who owned the ferry?"], top_k=2)
    assert [answer.answer for answer in answers] == ["ADA", "BOB"]


@pytest.mark.parametrize(("language", "least"), [("zh", 0.93), ("de", 0.87)])
def test_xquad_is_searched_well(indexed, real_data, language, least):
    articles = json.loads(gzip.decompress((real_data / f"other/xquad.{language}.json.gz").read_bytes()))["data"]
    paragraphs = [article["paragraphs"] for article in articles]
    retriever = indexed({f"{n}.txt": "\n\n".join(each["context"] for each in ps) for n, ps in enumerate(paragraphs)})
    qas = [qa for ps in paragraphs[1::2] for paragraph in ps for qa in paragraph["qas"]]
    hits = [any(qa["answers"][0]["text"] in each.text for each in retriever.search(qa["question"], 3)) for qa in qas]
    assert sum(hits) / len(hits) > least
