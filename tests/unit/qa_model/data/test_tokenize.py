import gzip
import zipfile
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import SpanflowError
from spanflow.qa_model.data.tokenization import corpus
from spanflow.qa_model.data.tokenization.glove import read_vectors
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS, FineTokenizer, word_spans
from spanflow.qa_model.data.tokenization.word_cache import WordCachedTokenizer, reads_words_apart
from spanflow.qa_model.data.tokens import answer_tokens
from spanflow.qa_model.hub import revision_of
from tests.support.data import TINY, sample_articles

FAMILIES = [
    TINY,
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "nltk",
    "fine",
]


@cache
def tokenizer(family):
    if family in WORD_TOKENIZERS:
        return WORD_TOKENIZERS[family]([])
    return SubwordTokenizer.from_encoder(family, revision_of(family))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("She moved to Paris in May.", "Paris"),
        ("She  moved\tto\u00a0  Old  Paris  in May.", "Old  Paris"),
        ("He said \"no way\" and ``yes'' today.", "no way"),
        ("It was called “Blue Harbour”, or 'Sund', at first.", "Blue Harbour"),
        ('It was called “Blue Harbour”, or "Sund", at first.', "Sund"),
        ("🙂 It rained. 🙂 Then snow came.", "snow"),
        ("The [SEP] and </s> tokens mean nothing here.", "nothing"),
    ],
)
def test_every_family_gives_the_same_label(family, context, answer):
    tokens, start = tokenizer(family).passages(["Another passage.", context]), context.index(answer)
    (first,), (last,) = answer_tokens(tokens, np.array([1]), np.array([start]), np.array([start + len(answer)]))
    assert context[tokens.starts[1][first] : tokens.ends[1][last]].strip() == answer


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "clause", ["这座桥是在一九六二年建成的", "このはしはむかしゑびすさんがたてました", "สะพานนี้สร้างขึ้นโดยช่างไม้จากเมืองฮอด"]
)
def test_text_without_spaces_is_cut_finely_enough_for_a_short_answer(family, clause):
    tokens = tokenizer(family).passages([clause * 5])
    assert (tokens.ends[0] - tokens.starts[0]).max() < len(clause) / 2


def test_the_fine_tokenizer_cuts_at_hyphens_keeps_case_and_tells_unknown_words_apart():
    fine, text = FineTokenizer(["paris", "'s"]), "Paris’s U.S.-made 1,200.5 km/h didn't"
    assert [text[a:b] for a, b in fine.spans(text)] == [
        "Paris",
        "’s",
        "U.S.",
        "-",
        "made",
        "1,200.5",
        "km",
        "/",
        "h",
        "did",
        "n't",
    ]
    assert fine.questions(["paris Paris’s"])[0].tolist() == [3, 4, 6]
    first, again, other = fine.questions(["Zorn zorn Yelm"])[0] // fine.shapes
    assert first == again != other and min(first, other) > 2


def rows(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


@pytest.mark.parametrize("family", [TINY, "distilbert/distilbert-base-cased-distilled-squad"])
@given(
    st.lists(st.text("ab  .'[]SEPİß中ฮ่ゑé🙂\n\x00\x1c\u00a0\u0301\u200b\ufffd한", max_size=30) | st.text(), min_size=1)
)
def test_tokenizing_each_word_once_gives_the_tokens_of_the_whole_text(family, texts):
    whole, by_word = tokenizer(family), WordCachedTokenizer(tokenizer(family))
    assert list(map(rows, vars(by_word.passages(texts)).values())) == list(
        map(rows, vars(whole.passages(texts)).values())
    )
    assert rows(by_word.questions(texts)) == rows(whole.questions(texts))


def test_only_berts_kind_of_tokenizer_is_run_by_word():
    assert [reads_words_apart(tokenizer(family)) for family in FAMILIES[:4]] == [True, False, False, False]


def test_the_tables_are_the_same_by_word_and_in_small_chunks(prepared, monkeypatch):
    by_word = prepared("tiny", sample_articles()).tokenized
    monkeypatch.setattr(corpus, "reads_words_apart", lambda _: False)
    monkeypatch.setattr(corpus, "_CHARACTERS_AT_ONCE", 300)
    chunked = prepared("tiny", sample_articles()).tokenized
    for name in ("passages.parquet", "questions.parquet"):
        assert pq.read_table(by_word / name).equals(pq.read_table(chunked / name))


def test_a_special_token_in_a_passage_is_only_text():
    assert tokenizer(TINY).pair_template().after[0] not in tokenizer(TINY).passages(["a [SEP] b"]).ids.values


@given(st.text(alphabet="ab .,'\"`“”’\n\t\u00a0-()n't中é🙂", max_size=40))
def test_nltk_spans_cover_the_text_in_order(text):
    assert "".join(text[a:b] for a, b in word_spans(text)) == "".join(text.split())


def test_words_are_parted_from_full_stops_and_unspaced_scripts_into_characters():
    text = "It is there. 北京大学"
    assert [text[a:b] for a, b in word_spans(text)] == ["It", "is", "there", ".", "北", "京", "大", "学"]


def test_vectors_are_read_plain_gzipped_or_zipped(tmp_path):
    text = "The 1 2\r\n\nthe 9 9\ncat 3 4 \n"
    (tmp_path / "v.txt").write_text("3 2\n" + text)
    (tmp_path / "v.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("glove.6B.1d.txt", "the 0")
        archive.writestr("glove.6B.2d.txt", text)
    for path in tmp_path.glob("v.*"):
        vocabulary, table = read_vectors(path, 2, set())
        assert (vocabulary, table.tolist()) == (["the", "cat"], [[0, 0], [1, 2], [3, 4]])


@pytest.mark.parametrize(("text", "cause"), [("", "no word vectors"), ("a 1 2\nb 1", "line 2"), ("a b c", "line 1")])
def test_bad_vectors_are_refused(tmp_path, text, cause):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(SpanflowError, match=cause):
        read_vectors(tmp_path / "v.txt", 2, set())
