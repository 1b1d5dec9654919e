"""The tokenize stage: each training passage and question once, with the answer as a span of tokens.

Validation and test questions stay text, so that they are scored through the same `Reader` that users call.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.dataset import list_column
from spanflow.qa_model.data.questions import QuestionSet, gc_paused
from spanflow.qa_model.data.text import words
from spanflow.qa_model.data.tokenization.glove import read_vectors
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, longest_input
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS, WordTokenizer
from spanflow.qa_model.data.tokenization.word_cache import WordCachedTokenizer, reads_words_apart
from spanflow.qa_model.data.tokens import Tokenizer, answer_tokens

_CHARACTERS_AT_ONCE, _BY_WORD_AT_ONCE = 2**20, 2**23  # these bound the memory


@gc_paused()
def tokenize_subwords(train: Path, encoder: str, revision: str | None, out: Path) -> dict[str, Any]:
    tokenizer = SubwordTokenizer.from_encoder(encoder, revision, save_to=out / "tokenizer")
    quickest = WordCachedTokenizer(tokenizer) if reads_words_apart(tokenizer) else tokenizer
    _write(QuestionSet.read(train), quickest, out)
    return {"longest_input": longest_input(encoder, revision)}


def tokenize_words(train: Path, vectors: Path, dimensions: int, out: Path, kind: str = "nltk") -> dict[str, Any]:
    questions = QuestionSet.read(train)
    text = "\n".join([*questions.passages()[0], *questions.texts]).lower()
    needed = {piece for word in set(text.split()) for piece in (word, word.strip(".,;:!?\"'()[]"), *words(word))}
    vocabulary, table = read_vectors(vectors, dimensions, needed)
    tokenizer = WORD_TOKENIZERS[kind](vocabulary)
    spare = np.random.default_rng(0).normal(0, table.std() / 2, (tokenizer.spare_rows, table.shape[1]))
    table = np.concatenate([table, spare], dtype=np.float32)
    np.save(out / "vectors.npy", table)
    return _write_words(questions, tokenizer, out)


def tokenize_words_as(train: Path, bundle: Path, out: Path) -> dict[str, Any]:
    """With the vocabulary of a trained word model."""
    kind = next(each for each in WORD_TOKENIZERS.values() if (bundle / each.file).exists())
    return _write_words(QuestionSet.read(train), kind.load(bundle), out)


def _write_words(questions: QuestionSet, tokenizer: WordTokenizer, out: Path) -> dict[str, Any]:
    (out / "tokenizer").mkdir()
    tokenizer.save(out / "tokenizer")
    _write(questions, tokenizer, out)
    return {}


def _chunks(texts: Sequence[str], tokenizer: Tokenizer) -> Iterator[tuple[int, int]]:
    size = _BY_WORD_AT_ONCE if isinstance(tokenizer, WordCachedTokenizer) else _CHARACTERS_AT_ONCE
    number = np.cumsum(list(map(len, texts))) // size
    return pairwise([0, *(np.flatnonzero(np.diff(number)) + 1).tolist(), len(texts)])


def _write(questions: QuestionSet, tokenizer: Tokenizer, out: Path) -> None:
    passages, rows = questions.passages()
    passage_of = np.array(rows, np.int32)
    answerable = np.array([bool(answers) for answers in questions.answers])
    start = np.array([question.start or 0 for question in questions.questions])
    end = start + [len(answers[0]) if answers else 0 for answers in questions.answers]
    first, last = np.zeros((2, len(questions)), np.int32)

    lists = pa.large_list(pa.int32())
    schema = pa.schema({"ids": lists, "starts": lists, "ends": lists, "length": pa.int64()})
    with pq.ParquetWriter(out / "passages.parquet", schema) as writer:
        for at, stop in _chunks(passages, tokenizer):
            tokens = tokenizer.passages(passages[at:stop])
            columns = map(list_column, (tokens.ids, tokens.starts, tokens.ends))
            writer.write_table(pa.table([*columns, tokens.ids.lengths], schema=schema))
            on = np.flatnonzero((passage_of >= at) & (passage_of < stop))
            first[on], last[on] = answer_tokens(tokens, passage_of[on] - at, start[on], end[on])

    texts = questions.texts
    ids = pa.chunked_array(list_column(tokenizer.questions(texts[at:stop])) for at, stop in _chunks(texts, tokenizer))
    spans = {"first": pa.array(first, mask=~answerable), "last": pa.array(last, mask=~answerable)}
    pq.write_table(pa.table({"passage": passage_of, "ids": ids, **spans}), out / "questions.parquet")
