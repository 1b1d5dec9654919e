"""From logits to answers: their edges, their scores, and the choice to give them. The logits are made up."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import Reader
from spanflow.qa_model.inference.boundaries import widened_to_words
from spanflow.qa_model.inference.decoding import Span, expected_f1
from spanflow.qa_model.inference.nbest import NBest
from spanflow.qa_model.inference.postprocess import WindowLogits
from spanflow.qa_model.reader_config import ReaderConfig

CURRENT = ReaderConfig()
FORMAT_3 = ReaderConfig.from_dict({"shared_score": True})


def answers(*passages, config=CURRENT, top_k=1, min_score=0.0):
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
