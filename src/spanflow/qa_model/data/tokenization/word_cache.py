"""Tokenizing a corpus by its distinct words, which are about a tenth of all its words."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, single_spaced
from spanflow.qa_model.data.tokens import Ints, Ragged, Tokens

_WORDS_IN_A_LINE = 1000


def _bounds(lengths: Ints) -> Ints:
    return np.append(0, np.cumsum(lengths))


def reads_words_apart(tokenizer: SubwordTokenizer) -> bool:
    """Whether what stands beyond a space can never change a word's tokens. That holds for BERT's kind."""
    parts = json.loads(tokenizer.backend.to_str())
    kinds = [(parts[name] or {}).get("type") for name in ("normalizer", "pre_tokenizer", "model")]
    plain = all(added["special"] for added in parts["added_tokens"])
    return plain and kinds == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]


class WordCachedTokenizer:
    """Gives exactly the tokens of a tokenizer that `reads_words_apart`."""

    def __init__(self, tokenizer: SubwordTokenizer) -> None:
        self.tokenizer = tokenizer

    def passages(self, texts: Sequence[str]) -> Tokens:
        split = pc.split_pattern(pa.array(texts, pa.large_string()), " ")
        encoded, first_word = split.values.dictionary_encode(), split.offsets.to_numpy()
        word, widths = encoded.indices.to_numpy(), pc.utf8_length(encoded.dictionary).to_numpy() + 1
        known = self._words(encoded.dictionary.to_pylist(), widths)

        column = _bounds(widths[word])  # where each word starts, were the texts on one line
        column = column[:-1] - np.repeat(column[first_word[:-1]], np.diff(first_word))
        counts = known.ids.lengths[word]
        first_token = _bounds(counts)
        source = np.repeat((known.ids.bounds[word] - first_token[:-1]).astype(np.int32), counts)
        source += np.arange(len(source), dtype=np.int32)
        shift, bounds = np.repeat(column.astype(np.int32), counts), first_token[first_word]
        columns = known.ids.values[source], known.starts.values[source] + shift, known.ends.values[source] + shift
        return Tokens(*(Ragged(values, bounds) for values in columns))

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(single_spaced(texts)).ids

    def _words(self, words: list[str], widths: Ints) -> Tokens:
        """A row for each word. They are tokenized in long lines, as a call for each would cost more than it saved."""
        firsts, column = range(0, len(words), _WORDS_IN_A_LINE), _bounds(widths)
        lines = self.tokenizer.passages([" ".join(words[at : at + _WORDS_IN_A_LINE]) for at in firsts])
        shift = np.repeat(column[firsts], lines.ids.lengths)
        bounds = np.searchsorted(lines.starts.values + shift, column)
        shift = (shift - np.repeat(column[:-1], np.diff(bounds))).astype(np.int32)
        columns = lines.ids.values, lines.starts.values + shift, lines.ends.values + shift
        return Tokens(*(Ragged(values, bounds) for values in columns))
