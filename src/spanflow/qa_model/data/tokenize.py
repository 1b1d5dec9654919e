"""The tokenize stage: each training passage and question once, with the answer as a span of tokens.

Validation and test questions stay text, so that they are scored through the same `Reader` that users call.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.scripts import words
from spanflow.qa_model.data.subwords import SubwordTokenizer, longest_input
from spanflow.qa_model.data.tokenized import list_column
from spanflow.qa_model.data.tokens import Ints, Tokenizer, Tokens
from spanflow.qa_model.data.vectors import read_vectors
from spanflow.qa_model.data.words import WordTokenizer

_PASSAGES_AT_ONCE = 2048


def tokenize_subwords(train: Path, encoder: str, revision: str, out: Path) -> dict[str, Any]:
    tokenizer = SubwordTokenizer.from_encoder(encoder, revision, save_to=out / "tokenizer")
    return {**_write(QuestionSet.read(train), tokenizer, out), "longest_input": longest_input(encoder, revision)}


def tokenize_words(train: Path, vectors: Path, dimensions: int, out: Path) -> dict[str, Any]:
    questions = QuestionSet.read(train)
    text = "\n".join([*questions.passages()[0], *questions.texts]).lower()
    needed = {piece for word in set(text.split()) for piece in (word, word.strip(".,;:!?\"'()[]"), *words(word))}
    vocabulary, table = read_vectors(vectors, dimensions, needed)
    tokenizer = WordTokenizer(vocabulary)
    (out / "tokenizer").mkdir()
    tokenizer.save(out / "tokenizer")
    np.save(out / "vectors.npy", table)
    return {**_write(questions, tokenizer, out), "vocabulary": len(vocabulary), "dimensions": table.shape[1]}


def answer_tokens(tokens: Tokens, passage: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """The first and last token that touch characters `start:end` of each passage. If none does, first > last."""
    row = np.repeat(np.arange(len(tokens.ids)), tokens.ids.lengths) << 32  # lines the passages up on one axis
    origin, shift = tokens.ids.bounds[passage], passage.astype(np.int64) << 32
    first = np.searchsorted(row + tokens.ends.values, shift + start, side="right")
    last = np.searchsorted(row + tokens.starts.values, shift + end, side="left") - 1
    return first - origin, last - origin


def _write(questions: QuestionSet, tokenizer: Tokenizer, out: Path) -> dict[str, int]:
    passages, rows = questions.passages()
    passage_of = np.array(rows, np.int32)
    answerable = np.array([bool(answers) for answers in questions.answers])
    start = np.array([question.start or 0 for question in questions.questions])
    end = start + [len(answers[0]) if answers else 0 for answers in questions.answers]
    first, last = np.zeros((2, len(questions)), np.int32)

    lists = pa.large_list(pa.int32())
    schema, total = pa.schema({"ids": lists, "starts": lists, "ends": lists, "length": pa.int64()}), 0
    with pq.ParquetWriter(out / "passages.parquet", schema) as writer:
        for at in range(0, len(passages), _PASSAGES_AT_ONCE):
            tokens = tokenizer.passages(passages[at : at + _PASSAGES_AT_ONCE])
            columns = map(list_column, (tokens.ids, tokens.starts, tokens.ends))
            writer.write_table(pa.table([*columns, tokens.ids.lengths], schema=schema))
            on = np.flatnonzero((passage_of >= at) & (passage_of < at + _PASSAGES_AT_ONCE))
            first[on], last[on] = answer_tokens(tokens, passage_of[on] - at, start[on], end[on])
            total += len(tokens.ids.values)

    texts, step = questions.texts, 8 * _PASSAGES_AT_ONCE
    ids = pa.chunked_array(list_column(tokenizer.questions(texts[at : at + step])) for at in range(0, len(texts), step))
    spans = {"first": pa.array(first, mask=~answerable), "last": pa.array(last, mask=~answerable)}
    pq.write_table(pa.table({"passage": passage_of, "ids": ids, **spans}), out / "questions.parquet")
    return {"passage_tokens": total}
