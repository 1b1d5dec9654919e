"""The tokenize stage: tokenize each training passage and question once, and turn each answer into a span of tokens.

Validation and test questions stay as text, so that they are scored through the same `Reader` that users call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spanflow.qa_model.data.dataset import OTHER_ANSWERS_FILE, list_column
from spanflow.qa_model.data.questions import Question, QuestionSet, gc_paused
from spanflow.qa_model.data.text import is_whole_words, words
from spanflow.qa_model.data.tokenization.glove import read_vectors
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, longest_input
from spanflow.qa_model.data.tokenization.word import WORD_TOKENIZERS, WordTokenizer
from spanflow.qa_model.data.tokenization.word_cache import WordCachedTokenizer, can_cache_words
from spanflow.qa_model.data.tokens import Ints, Tokenizer, Tokens, answer_tokens

if TYPE_CHECKING:
    from spanflow.qa_model.settings import ModelSettings

# Texts are tokenized in chunks of about this many characters, to bound the memory.
_CHUNK_CHARACTERS = 2**20
_WORD_CACHED_CHUNK_CHARACTERS = 2**23

_MAX_OTHER_ANSWERS = 3  # of a question

_INT_LIST = pa.large_list(pa.int32())
_PASSAGES_SCHEMA = pa.schema({"ids": _INT_LIST, "starts": _INT_LIST, "ends": _INT_LIST, "length": pa.int64()})


def tokenize_corpus(
    train: Path,
    settings: ModelSettings,
    out: Path,
    *,
    revision: str | None = None,
    vectors: Path | None = None,
    init_from: Path | None = None,
) -> int | None:
    """Tokenize the question set in `train`, and return the encoder's longest input (None for a word model).

    It writes `passages.parquet`, `questions.parquet`, `other_answers.npy` and `tokenizer/` to `out`. The tokenizer is
    that of the bundle `init_from`, if one is given. Otherwise a transformer uses its encoder's, at `revision`, and a
    word model builds a vocabulary from the file `vectors`, and also writes its embedding table to `vectors.npy`.
    """
    if settings.architecture == "transformer":
        encoder = str(init_from) if init_from else settings.encoder
        _tokenize_subwords(train, encoder, revision, out)
        return longest_input(encoder, revision)

    if init_from:
        _tokenize_words_as(train, init_from, out)
    elif vectors:
        _tokenize_words(train, settings, vectors, out)
    else:
        raise ValueError("A word model needs either `vectors` or `init_from`.")
    return None


@gc_paused()
def _tokenize_subwords(train: Path, encoder: str, revision: str | None, out: Path) -> None:
    tokenizer = SubwordTokenizer.from_encoder(encoder, revision, save_to=out / "tokenizer")
    fastest = WordCachedTokenizer(tokenizer) if can_cache_words(tokenizer) else tokenizer
    _write_tables(QuestionSet.read(train), fastest, out)


def _tokenize_words(train: Path, settings: ModelSettings, vectors: Path, out: Path) -> None:
    """Tokenize with a new vocabulary, taken from a file of word vectors."""
    questions = QuestionSet.read(train)
    vocabulary, embeddings = read_vectors(vectors, settings.dimensions, needed=_candidate_words(questions))
    tokenizer = WORD_TOKENIZERS[settings.tokenizer](vocabulary)

    rng = np.random.default_rng(0)
    unknown_word_rows = rng.normal(scale=embeddings.std() / 2, size=(tokenizer.spare_rows, embeddings.shape[1]))
    np.save(out / "vectors.npy", np.concatenate([embeddings, unknown_word_rows], dtype=np.float32))
    _write_word_corpus(questions, tokenizer, out)


def _tokenize_words_as(train: Path, bundle: Path, out: Path) -> None:
    """Tokenize with the vocabulary of a trained word model."""
    tokenizer_class = next(cls for cls in WORD_TOKENIZERS.values() if (bundle / cls.file).exists())
    _write_word_corpus(QuestionSet.read(train), tokenizer_class.load(bundle), out)


def _candidate_words(questions: QuestionSet) -> set[str]:
    """The lower-case words that a tokenizer is likely to find in these questions and passages, without running one."""
    text = "\n".join([*questions.distinct_passages(), *questions.texts]).lower()
    candidates = set()
    for word in set(text.split()):
        candidates.add(word)
        candidates.add(word.strip(".,;:!?\"'()[]"))
        candidates.update(words(word))
    return candidates


def _write_word_corpus(questions: QuestionSet, tokenizer: WordTokenizer, out: Path) -> None:
    (out / "tokenizer").mkdir()
    tokenizer.save(out / "tokenizer")
    _write_tables(questions, tokenizer, out)


def _write_tables(questions: QuestionSet, tokenizer: Tokenizer, out: Path) -> None:
    """Write `passages.parquet` and `questions.parquet`. An unanswerable question's `first` and `last` are null.

    Each part of an answer has a row, and `is_later_part` is set for all but the first.
    """
    question_count = len(questions)
    questions = questions.one_for_each_part()
    passages, passage_rows = questions.passages()
    passage_of = np.array(passage_rows, np.int32)
    first_token, last_token = _write_passages(questions, passages, passage_of, tokenizer, out=out)

    texts = questions.texts
    id_chunks = [list_column(tokenizer.questions(texts[start:stop])) for start, stop in _chunks(texts, tokenizer)]
    unanswerable = np.array([not answers for answers in questions.answers])
    columns = {
        "passage": passage_of,
        "is_later_part": np.arange(len(questions)) >= question_count,
        "ids": pa.chunked_array(id_chunks),
        "first": pa.array(first_token, mask=unanswerable),
        "last": pa.array(last_token, mask=unanswerable),
    }
    pq.write_table(pa.table(columns), out / "questions.parquet")


def _write_passages(
    questions: QuestionSet, passages: list[str], passage_of: Ints, tokenizer: Tokenizer, out: Path
) -> tuple[Ints, Ints]:
    """Write `passages.parquet` a chunk at a time, and return the first and last token of each question's answer.

    Its other accepted answers are written to a file of their own, as rows of (question, rank, first, last).
    """
    answer_start = np.array([question.start or 0 for question in questions.questions])
    answer_length = np.array([len(answers[0]) if answers else 0 for answers in questions.answers])
    answer_end = answer_start + answer_length
    first_token = np.zeros(len(questions), np.int32)
    last_token = np.zeros(len(questions), np.int32)
    other_answers = []

    with pq.ParquetWriter(out / "passages.parquet", _PASSAGES_SCHEMA) as writer:
        for start, stop in _chunks(passages, tokenizer):
            tokens = tokenizer.passages(passages[start:stop])
            columns = [list_column(tokens.ids), list_column(tokens.starts), list_column(tokens.ends)]
            writer.write_table(pa.table([*columns, tokens.ids.lengths], schema=_PASSAGES_SCHEMA))

            in_chunk = np.flatnonzero((passage_of >= start) & (passage_of < stop))
            first_token[in_chunk], last_token[in_chunk] = answer_tokens(
                tokens, passage=passage_of[in_chunk] - start, start=answer_start[in_chunk], end=answer_end[in_chunk]
            )
            for row in in_chunk.tolist():
                spans = _other_answer_tokens(questions.questions[row], tokens, passage=passage_of[row] - start)
                other_answers += [(row, rank, first, last) for rank, (first, last) in enumerate(spans)]
    np.save(out / OTHER_ANSWERS_FILE, np.array(other_answers, np.int32).reshape(-1, 4))
    return first_token, last_token


def _other_answer_tokens(question: Question, tokens: Tokens, passage: int) -> list[tuple[int, int]]:
    """The first and last token of the answers after the first. Each is taken where it is nearest to the first."""
    spans = []
    for answer in question.answers[1 : 1 + _MAX_OTHER_ANSWERS]:
        places = []
        for match in re.finditer(re.escape(answer), question.context):
            if is_whole_words(question.context, match.start(), match.end()):
                places.append(match.start())
        if not places:
            continue
        start = min(places, key=lambda place: abs(place - (question.start or 0)))
        first = int(tokens.ends[passage].searchsorted(start, side="right"))
        last = int(tokens.starts[passage].searchsorted(start + len(answer))) - 1
        if first <= last:
            spans.append((first, last))
    return spans


def _chunks(texts: Sequence[str], tokenizer: Tokenizer) -> Iterator[tuple[int, int]]:
    """The (start, stop) indices of runs of `texts` that are small enough to tokenize at once."""
    size = _WORD_CACHED_CHUNK_CHARACTERS if isinstance(tokenizer, WordCachedTokenizer) else _CHUNK_CHARACTERS
    chunk_of = np.cumsum([len(text) for text in texts]) // size
    boundaries = np.flatnonzero(np.diff(chunk_of)) + 1
    return pairwise([0, *boundaries.tolist(), len(texts)])
