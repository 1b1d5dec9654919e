"""From logits to answers: their edges, their scores, and the choice to give them. The logits are made up."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.inference.answer import Part, as_record
from spanflow.qa_model.inference.boundaries import widened_to_words
from spanflow.qa_model.inference.decoding import Span, expected_f1
from spanflow.qa_model.inference.nbest import MAX_ANSWER_CHARACTERS, NBest
from spanflow.qa_model.inference.postprocess import WindowLogits
from spanflow.qa_model.reader_config import ReaderConfig

CURRENT = ReaderConfig()
IN_PARTS = ReaderConfig(part_threshold=0.5)
FORMAT_3 = ReaderConfig.from_dict({"shared_score": True})


def answers(*passages, config=CURRENT, top_k=1, min_score=0.0, penalties=()):
    """Each passage is its text, cut into tokens at spaces and bars, with the start and end logits of some tokens."""
    nbest = NBest()
    texts = []
    for number, (marked_text, start_logits, end_logits) in enumerate(passages):
        tokens = re.findall(r" ?[^ |]+", marked_text)
        ends = np.cumsum([len(token) for token in tokens])
        starts = ends - [len(token) for token in tokens]
        logits = np.zeros((1 + len(tokens), 2), np.float32)
        for side, logit_of in enumerate([start_logits, end_logits]):
            logits[1:, side] = [logit_of.get(token.strip(), 0) for token in tokens]
        texts.append("".join(tokens))
        nbest.add(WindowLogits(starts, ends, logits), number, texts[-1], config, top_k)
    nbest.handicap(penalties)
    return Reader(None, config).decide(nbest, texts, top_k, min_score)


def says(text, answer, logit=9):
    words = answer.split()
    return text, {words[0]: logit}, {words[-1]: logit}


def test_an_answer_that_starts_inside_a_word_is_widened_unless_its_bundle_is_older():
    passage = says("Wilhelm|ina Bright|water built it", "ina Bright")
    assert answers(passage)[0].answer == "Wilhelmina Brightwater"
    assert answers(passage, config=FORMAT_3)[0].answer == "ina Bright"


def test_two_pieces_of_one_word_are_one_answer():
    logits = {"Wilhelm": 9, "ina": 8, "Ada": 7}
    top = answers(("Ada and Wilhelm|ina", logits, logits), config=replace(CURRENT, answer=1), top_k=2)
    assert [answer.answer for answer in top] == ["Wilhelmina", "Ada"]


@pytest.mark.parametrize(
    ("text", "piece", "widened"),
    [
        ("in 1902.", "02", "1902"),
        ("costs $1,203.50, they say", "203", "1,203.50"),
        ("Ada's well-known ferry", "Ada", "Ada"),
        ("Ada's well-known ferry", "known", "known"),
        ("in Bogota\u0301n style", "Bogota", "Bogota\u0301n"),
        ("यह किताब है", "ताब", "किताब"),
        ("他在1902年读书", "1902年", "1902年"),
        ("他在北京读书", "北京", "北京"),
        ("서울에서 왔다", "서울", "서울"),
        ("a" * 500 + "xyz" + "a" * 500, "xyz", "xyz"),
    ],
    ids=lambda value: value[:12],
)
def test_the_edges_of_words(text, piece, widened):
    start, end = widened_to_words(text, text.index(piece), text.index(piece) + len(piece))
    assert text[start:end] == widened


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=8), st.data())
def test_expected_f1_is_the_weighted_f1_against_every_span(probabilities, data):
    start, end = np.array(probabilities).T
    first = data.draw(st.integers(0, len(start) - 1))
    last = data.draw(st.integers(first, len(start) - 1))
    tokens = set(range(first, last + 1))
    total = 0
    for other_first in range(len(start)):
        for other_last in range(other_first, len(start)):
            others = set(range(other_first, other_last + 1))
            total += start[other_first] * end[other_last] * 2 * len(tokens & others) / (len(tokens) + len(others))
    assert expected_f1(start, end, Span(first, last, 0), max_length=8) == pytest.approx(total)


def test_doubt_about_the_edges_costs_less_than_doubt_about_the_place():
    text = "the soup was hot and very good but the bread was stale"
    edges = (text, {"soup": 9}, {"very": 9, "good": 9, "but": 9})
    place = (text, {"soup": 9, "bread": 8.5}, {"hot": 9, "stale": 8.5})
    assert answers(edges)[0].score > 0.85 > 0.65 > answers(place)[0].score
    assert answers(edges, config=FORMAT_3)[0].score < answers(place, config=FORMAT_3)[0].score


AGREEING = [
    says("The mill opened in 1902", "1902"),
    says("It first opened in 1902 they say", "in 1902", logit=8),
    ("Since 1902 or 1903 it has drawn visitors", {"1902": 12, "1903": 11.9}, {"1902": 12, "1903": 11.9}),
]


@given(st.lists(st.sampled_from(AGREEING), min_size=1, max_size=4), st.sampled_from(AGREEING), st.booleans())
def test_a_passage_that_agrees_never_lowers_the_score(passages, another, with_a_rival):
    if with_a_rival:
        passages = [says("It opened in 1850", "1850", logit=7), *passages]
    assert answers(*passages, another)[0].score >= answers(*passages)[0].score


def test_the_same_passage_twice_halves_the_score_only_in_an_older_bundle():
    assert answers(AGREEING[0], AGREEING[0])[0].score > 0.99
    assert answers(AGREEING[0], AGREEING[0], config=FORMAT_3)[0].score == pytest.approx(0.5, abs=0.01)


def test_part_of_a_number_does_not_agree_with_it():
    assert answers(AGREEING[0], says("It opened in 190", "190"))[0].score == pytest.approx(0.5, abs=0.01)


def test_a_passage_in_which_the_model_finds_no_token_scores_nothing():
    (answer,) = Reader(None, CURRENT).decide(NBest(), "\u200b")
    assert (answer.answer, answer.score) == ("", pytest.approx(0, abs=1e-6))


@given(st.floats(0, 1), st.sampled_from([None, 100.0]))
def test_no_answer_below_the_minimum_score_is_given_and_none_above_it_is_lost(min_score, threshold):
    logits = {"red": 3, "blue": 2.5, "green": 2}
    passage = ("red or blue or green", logits, logits)
    config = replace(CURRENT, answer=1, abstain_below=threshold, no_answer_calibration=(1.0, 6.0))
    every_answer = answers(passage, config=config, top_k=3)
    given_answers = answers(passage, config=config, top_k=3, min_score=min_score)
    good_enough = [answer for answer in every_answer if answer.score >= min_score]
    assert given_answers == (good_enough or [replace(every_answer[0], answer="", start=0, end=0)])


def test_a_handicap_changes_which_passage_wins():
    passages = [says("It opened in 1902", "1902"), says("It opened in 1850", "1850", logit=8)]
    assert answers(*passages, penalties=[3, 0])[0].answer == "1850"


@pytest.mark.parametrize("config", [CURRENT, FORMAT_3, IN_PARTS])
def test_one_token_that_stands_for_a_huge_text_is_never_the_answer(config):
    blob = "a" * (MAX_ANSWER_CHARACTERS + 1)
    assert answers(says(blob, blob), config=config)[0].answer == ""
    logits = {blob: 9, "1902": 5}
    assert answers((f"in 1902 then {blob}", logits, logits), config=config)[0].answer == "1902"


GRAINS = (
    "It grinds dark rye and barley or oats",
    {"dark": 9, "barley": 9.2, "oats": 8},
    {"rye": 9.2, "barley": 9, "oats": 8},
)


def test_each_part_is_given_and_not_the_span_from_the_first_to_the_last():
    (answer,) = answers(GRAINS, config=IN_PARTS)
    assert answer.parts == (Part("dark rye", 10, 18), Part("barley", 23, 29))
    assert Part(answer.answer, answer.start, answer.end) in answer.parts
    assert answer.text == "dark rye; barley"
    assert as_record([answer], top_k=1)["parts"][1] == {"text": "barley", "start": 23, "end": 29}


def test_the_threshold_decides_how_unlikely_a_part_may_be():
    assert answers(GRAINS, config=replace(IN_PARTS, part_threshold=0.25))[0].texts == ["dark rye", "barley", "oats"]
    assert len(answers(GRAINS, config=replace(IN_PARTS, part_threshold=1.0))[0].parts) == 1


def test_a_model_that_has_not_learnt_parts_gives_none():
    assert list(as_record(answers(GRAINS), top_k=1)) == ["answer", "start", "end", "score", "passage"]


def test_a_part_is_not_given_twice_nor_again_as_a_later_answer():
    logits = {"rye": 9, "barley": 9, "oats": 7}
    top = answers(("rye and barley and rye or oats", logits, logits), config=replace(IN_PARTS, answer=1), top_k=4)
    assert top[0].texts == ["rye", "barley"]
    assert top[-1].texts == ["oats"]
    assert not {answer.start for answer in top[1:]} & {part.start for part in top[0].parts}


def test_parts_come_from_any_window_of_one_passage():
    text = "rye and barley or oats"
    nbest = NBest()
    for passage, start, end, logit in [(0, 0, 3, 9), (0, 8, 14, 8.8), (0, 18, 22, 5), (1, 18, 22, 8.9)]:
        logits = np.array([[0, 0], [logit, logit]], np.float32)
        nbest.add(WindowLogits(np.array([start]), np.array([end]), logits), passage, text, IN_PARTS, top_k=1)
    assert Reader(None, IN_PARTS).decide(nbest, [text, text])[0].texts == ["rye", "barley"]


def test_an_answer_that_is_too_long_for_a_part_is_not_replaced_by_another_windows_guess():
    text = "a b c d"
    config = replace(IN_PARTS, answer=2)
    sure = np.array([[0, 0], [9, 0], [0, 5], [0, 9]], np.float32)
    guess = np.array([[0, 0], [-5, -5]], np.float32)
    nbest = NBest()
    nbest.add(WindowLogits(np.array([0, 2, 4]), np.array([1, 3, 5]), sure), 0, text, config, top_k=1)
    nbest.add(WindowLogits(np.array([6]), np.array([7]), guess), 0, text, config, top_k=1)
    assert Reader(None, config).decide(nbest, text)[0].texts == ["a b"]


def test_no_answer_has_no_parts():
    assert answers(GRAINS, config=replace(IN_PARTS, abstain_below=100))[0].parts == ()
    assert answers(GRAINS, config=IN_PARTS, min_score=1)[0].parts == ()


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=1, max_size=9))
def test_whatever_the_logits_parts_are_separate_spans_in_order(logits):
    words = [f"w{number}" for number in range(len(logits))]
    text = " ".join(words)
    (answer,) = answers((text, *(dict(zip(words, side)) for side in zip(*logits))), config=IN_PARTS)
    edges = [edge for part in answer.parts for edge in (part.start, part.end)]
    assert edges == sorted(edges)
    assert answer.answer in answer.texts == [text[part.start : part.end] for part in answer.parts]
