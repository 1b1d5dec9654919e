"""Finding labelled answers in their passages, and keeping or rejecting each question."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import SpanflowError
from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.locate import MOVED, RESPELT, locate
from tests.support.data import article, write_squad


@pytest.mark.parametrize(
    ("context", "label", "offset", "start", "text", "repair"),
    [
        ("a cat, a cat", "cat", 9, 9, "cat", None),
        ("a cat sat", " cat ", 1, 2, "cat", None),
        ("cat\r\nand\r\nanother cat", "cat", 16, 18, "cat", MOVED),  # short by one for each \r\n
        ("🙂🙂 dog and dog", "dog", 5, 3, "dog", MOVED),  # counted in UTF-16 units
        ("in 1200, aged 12", "12", None, 14, "12", None),
        ("it’s here, it's there", "it's", 0, 0, "it’s", RESPELT),
        ("a dose of 5 µg daily", "5 \ufffdg", 10, 10, "5 µg", RESPELT),
        ("in New\u00a0 York today", "New York", 3, 3, "New\u00a0 York", RESPELT),
        ("she said “no” twice", '"no"', None, 9, "“no”", RESPELT),
        ("the cat", "cat", -1, 4, "cat", MOVED),
        ("the cat", "cat", 900, 4, "cat", MOVED),
        ("north, or no", "No", 0, 10, "no", RESPELT),
        ("unbreakable", "break", 2, 2, "break", None),
        ("他住在北京市", "北京", None, 3, "北京", None),
        ("서울에서 산다", "서울", None, 0, "서울", None),
        ("a cafe\u0301 here", "café", None, 2, "cafe\u0301", RESPELT),
        ("mild and savoury, like broth", "and savoury like broth", None, 5, "and savoury, like broth", RESPELT),
    ],
)
def test_an_answer_is_found_and_taken_from_the_passage(context, label, offset, start, text, repair):
    found = locate(label, offset, context)
    assert (found.start, context[found.start : found.end], found.repair) == (start, text, repair)


@pytest.mark.parametrize(("context", "label"), [("in 1984", "1985"), ("the cat", "dog"), ("the cat", "cats")])
def test_similar_but_different_text_is_not_matched(context, label):
    assert locate(label, 3, context) is None


@pytest.mark.parametrize(
    ("context", "label"),
    [
        ("north", "No"),
        ("in 1902", "2"),
        ("建于1902年", "2"),
        ("1,200 men", "200"),
        ("3.5 kg", "3"),
        ("किताबें", "किताब"),
        ("it cost 1.5 million pounds", "15 million pounds"),
    ],
)
@pytest.mark.parametrize("offset", [None, 1])
def test_a_repair_never_takes_a_part_of_a_word(context, label, offset):
    assert locate(label, offset, context) is None


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=5), st.integers(0, 7000))
def test_a_wrong_offset_moves_to_the_nearest_occurrence(places, offset):
    context = " ".join("x" if place in places else "o" for place in range(3001))
    assert locate("x", offset, context).start == min(
        sorted(2 * place for place in places), key=lambda at: abs(at - offset)
    )


@given(st.text(min_size=1), st.data())
def test_a_correct_offset_is_never_moved(context, data):
    start = data.draw(st.integers(0, len(context) - 1))
    label = context[start : data.draw(st.integers(start + 1, len(context)))]
    if label.strip():
        found = locate(label, start, context)
        assert (context[found.start : found.end], found.repair) == (label.strip(), None)
        assert start <= found.start < start + len(label)


def test_every_question_is_kept_or_rejected_with_its_place(tmp_path):
    qas = [
        {"id": 1, "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]},
        {"id": 1, "question": "What?", "answers": [{"text": "maps", "answer_start": 2}]},
        {"question": "When?", "answers": []},
        {"id": 4, "question": "Where?", "answers": [{"text": "Rome", "answer_start": 0}]},
        {"id": 5, "question": " ", "answers": []},
        {"id": 6, "question": "Why?"},
        {"id": 7, "question": "\ud83d?", "answers": []},
    ]
    write_squad(tmp_path / "a.json", [{"paragraphs": [{"context": "Ada drew maps.", "qas": qas}]}])
    checked = check([("a.json", tmp_path / "a.json")])
    counts = {"passages": 1, "questions": 3, "unanswerable": 1, "in_several_parts": 0, "repaired": 1, "rejected": 4}
    assert checked.counts() == counts
    starts = [(question.text, question.start) for question in checked.kept.questions]
    assert starts == [("Who?", 0), ("What?", 9), ("When?", None)]
    assert checked.rejected[0] == ("a.json", "data[0].paragraphs[0].qas[3]", "4", "the answer is not in the passage")
    with pytest.raises(SpanflowError, match="4 of 7 questions were rejected"):
        checked.require(0.05)


def test_questions_with_the_same_id_in_two_files_are_both_kept(tmp_path):
    for number in (1, 2):
        document = article(number)
        document["paragraphs"][0]["qas"][0]["id"] = 1
        write_squad(tmp_path / f"{number}.json", [document])
    kept = check([(path.name, path) for path in tmp_path.glob("*.json")]).kept
    ids = [question.id for question in kept.questions]
    assert len(ids) == 4
    assert ids.count("1") == 2


def test_covid_qa_is_repaired_with_no_rejections(real_data):
    counts = check([("covid", real_data / "other/covid-qa.json.gz")]).counts()
    assert (counts["questions"], counts["repaired"], counts["rejected"]) == (1380, 234, 0)
