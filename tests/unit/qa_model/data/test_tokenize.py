"""The tokenizers, the word vectors and the tokenize stage."""

import gzip
import zipfile
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow import SpanflowError
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.data.tokenization import corpus
from spanflow.qa_model.data.tokenization.glove import read_vectors
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS, FineTokenizer, WordTokenizer, word_spans
from spanflow.qa_model.data.tokenization.word_cache import WordCachedTokenizer, can_cache_words
from spanflow.qa_model.data.tokens import answer_tokens
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.settings import ModelSettings
from tests.support.data import BUNDLES, TINY, sample_articles

SUBWORD_FAMILIES = [TINY, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"]
FAMILIES = [*SUBWORD_FAMILIES, *WORD_TOKENIZERS]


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
def test_every_tokenizer_maps_an_answer_to_tokens_that_spell_it(family, context, answer):
    tokens = tokenizer(family).passages(["Another passage.", context])
    start = np.array([context.index(answer)])
    (first,), (last,) = answer_tokens(tokens, passage=np.array([1]), start=start, end=start + len(answer))
    assert context[tokens.starts[1][first] : tokens.ends[1][last]].strip() == answer


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "clause", ["这座桥是在一九六二年建成的", "このはしはむかしゑびすさんがたてました", "สะพานนี้สร้างขึ้นโดยช่างไม้จากเมืองฮอด"]
)
def test_text_without_spaces_is_cut_finely_enough_for_a_short_answer(family, clause):
    tokens = tokenizer(family).passages([clause * 5])
    assert (tokens.ends[0] - tokens.starts[0]).max() < len(clause) / 2


def test_the_fine_tokenizer_cuts_at_hyphens_keeps_case_and_tells_unknown_words_apart():
    fine = FineTokenizer(["paris", "'s"])
    text = "Paris’s U.S.-made 1,200.5 km/h didn't"
    expected = ["Paris", "’s", "U.S.", "-", "made", "1,200.5", "km", "/", "h", "did", "n't"]
    assert [text[start:end] for start, end in fine.spans(text)] == expected
    assert fine.questions(["paris Paris’s"])[0].tolist() == [3, 4, 6]

    zorn, zorn_again, yelm = fine.questions(["Zorn zorn Yelm"])[0] // fine.shapes
    assert zorn == zorn_again != yelm
    assert min(zorn, yelm) > 2  # rows beyond the vocabulary


def as_lists(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


@pytest.mark.parametrize("family", [TINY, "distilbert/distilbert-base-cased-distilled-squad"])
@given(
    st.lists(st.text("ab  .'[]SEPİß中ฮ่ゑé🙂\n\x00\x1c\u00a0\u0301\u200b\ufffd한", max_size=30) | st.text(), min_size=1)
)
def test_the_word_cache_gives_the_same_tokens_as_the_tokenizer(family, texts):
    plain = tokenizer(family)
    cached = WordCachedTokenizer(plain)
    expected = plain.passages(texts)
    actual = cached.passages(texts)
    assert as_lists(actual.ids) == as_lists(expected.ids)
    assert as_lists(actual.starts) == as_lists(expected.starts)
    assert as_lists(actual.ends) == as_lists(expected.ends)
    assert as_lists(cached.questions(texts)) == as_lists(plain.questions(texts))


@pytest.mark.parametrize("family", SUBWORD_FAMILIES)
def test_only_bert_tokenizers_use_the_word_cache(family):
    assert can_cache_words(tokenizer(family)) == (family == TINY)


def test_the_tables_are_the_same_without_the_word_cache_and_in_small_chunks(prepared, monkeypatch):
    cached = prepared("tiny", sample_articles()).tokenized
    monkeypatch.setattr(corpus, "can_cache_words", lambda _: False)
    monkeypatch.setattr(corpus, "_CHUNK_CHARACTERS", 300)
    chunked = prepared("tiny", sample_articles()).tokenized
    for name in ("passages.parquet", "questions.parquet"):
        assert pq.read_table(cached / name).equals(pq.read_table(chunked / name))


@pytest.fixture
def train(tmp_path):
    """A folder with one training question."""
    question = Question("1", "Ada lives in Paris.", "Where does Ada live?", answers=["Paris"], start=13)
    QuestionSet([question]).write(tmp_path / "train")
    return tmp_path / "train"


@pytest.mark.parametrize(("architecture", "expected_longest_input"), [("transformer", 90), ("bilinear", None)])
def test_a_warm_start_uses_the_bundles_tokenizer(train, tmp_path, architecture, expected_longest_input):
    bundle = BUNDLES / architecture
    settings = ModelSettings(architecture=architecture)
    longest_input = corpus.tokenize_corpus(train, settings, tmp_path, init_from=bundle)
    assert longest_input == expected_longest_input

    tokenizer_class = SubwordTokenizer if architecture == "transformer" else WordTokenizer
    expected_ids = as_lists(tokenizer_class.load(bundle).passages(["Ada lives in Paris."]).ids)
    assert pq.read_table(tmp_path / "passages.parquet")["ids"].to_pylist() == expected_ids


def test_a_word_model_needs_vectors_or_a_bundle(train, tmp_path):
    with pytest.raises(ValueError, match="either `vectors` or `init_from`"):
        corpus.tokenize_corpus(train, ModelSettings(architecture="bilinear"), tmp_path)


def test_a_special_token_in_a_passage_is_only_text():
    sep_id = tokenizer(TINY).pair_template().after[0]
    assert sep_id not in tokenizer(TINY).passages(["a [SEP] b"]).ids.values


@given(st.text(alphabet="ab .,'\"`“”’\n\t\u00a0-()n't中é🙂", max_size=40))
def test_nltk_spans_cover_the_text_in_order(text):
    assert "".join(text[start:end] for start, end in word_spans(text)) == "".join(text.split())


def test_nltk_splits_off_full_stops_and_splits_unspaced_scripts_into_characters():
    text = "It is there. 北京大学"
    assert [text[start:end] for start, end in word_spans(text)] == ["It", "is", "there", ".", "北", "京", "大", "学"]


def test_vectors_are_read_plain_gzipped_or_zipped(tmp_path):
    text = "The 1 2\r\n\nthe 9 9\ncat 3 4 \n"
    (tmp_path / "v.txt").write_text("3 2\n" + text)
    (tmp_path / "v.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("glove.6B.1d.txt", "the 0")
        archive.writestr("glove.6B.2d.txt", text)
    for path in tmp_path.glob("v.*"):
        vocabulary, table = read_vectors(path, dimensions=2, needed=set())
        assert (vocabulary, table.tolist()) == (["the", "cat"], [[0, 0], [1, 2], [3, 4]])


@pytest.mark.parametrize(("text", "cause"), [("", "no word vectors"), ("a 1 2\nb 1", "line 2"), ("a b c", "line 1")])
def test_bad_vectors_are_refused(tmp_path, text, cause):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(SpanflowError, match=cause):
        read_vectors(tmp_path / "v.txt", dimensions=2, needed=set())
