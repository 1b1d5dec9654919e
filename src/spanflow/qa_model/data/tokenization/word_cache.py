"""A faster way to tokenize a corpus: tokenize only its distinct words, which are about a tenth of all its words."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, single_spaced
from spanflow.qa_model.data.tokens import Ints, Ragged, Tokens

_WORDS_PER_LINE = 1000


def can_cache_words(tokenizer: SubwordTokenizer) -> bool:
    """Whether a word's tokens never depend on the text beyond the spaces around it, as with BERT's tokenizer."""
    config = json.loads(tokenizer.backend.to_str())
    components = [(config[name] or {}).get("type") for name in ("normalizer", "pre_tokenizer", "model")]
    only_special_tokens_added = all(token["special"] for token in config["added_tokens"])
    return only_special_tokens_added and components == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]


class WordCachedTokenizer:
    """Wraps a tokenizer for which `can_cache_words` holds, and gives exactly the same tokens and offsets."""

    def __init__(self, tokenizer: SubwordTokenizer) -> None:
        self.tokenizer = tokenizer

    def passages(self, texts: Sequence[str]) -> Tokens:
        # Split the texts into one long run of words, and tokenize the distinct ones.
        words = pc.split_pattern(pa.array(texts, pa.large_string()), " ")
        text_bounds = words.offsets.to_numpy()  # text i is words text_bounds[i]:text_bounds[i + 1]
        encoded = words.values.dictionary_encode()
        word_ids = encoded.indices.to_numpy()  # for each word, its place among the distinct words
        widths = pc.utf8_length(encoded.dictionary).to_numpy() + 1  # of each distinct word, with its space
        cache = self._tokenize_words(encoded.dictionary.to_pylist(), widths)

        # Find the character at which each word starts: first in the whole run, then in its own text.
        word_starts = _bounds(widths[word_ids])
        text_starts = word_starts[text_bounds[:-1]]
        word_starts = word_starts[:-1] - np.repeat(text_starts, np.diff(text_bounds))

        # Find where each token of the output is in the cache.
        token_counts = cache.ids.lengths[word_ids]
        token_bounds = _bounds(token_counts)
        cache_offsets = cache.ids.bounds[word_ids] - token_bounds[:-1]
        cache_index = np.repeat(cache_offsets.astype(np.int32), token_counts)
        cache_index += np.arange(len(cache_index), dtype=np.int32)

        # Copy the tokens out, and move their character offsets from the word to the text.
        shift = np.repeat(word_starts.astype(np.int32), token_counts)
        bounds = token_bounds[text_bounds]
        return Tokens(
            ids=Ragged(cache.ids.values[cache_index], bounds),
            starts=Ragged(cache.starts.values[cache_index] + shift, bounds),
            ends=Ragged(cache.ends.values[cache_index] + shift, bounds),
        )

    def questions(self, texts: Sequence[str]) -> Ragged:
        return self.passages(single_spaced(texts)).ids

    def _tokenize_words(self, words: list[str], widths: Ints) -> Tokens:
        """One row of tokens for each word, with character offsets counted from the start of the word.

        The words are joined into long lines, because tokenizing each alone would cost more than the cache saves.
        """
        first_words = range(0, len(words), _WORDS_PER_LINE)
        lines = self.tokenizer.passages([" ".join(words[first : first + _WORDS_PER_LINE]) for first in first_words])

        # With all the lines end to end, a token belongs to the word in which it starts.
        word_starts = _bounds(widths)
        line_start_of_token = np.repeat(word_starts[first_words], lines.ids.lengths)
        bounds = np.searchsorted(lines.starts.values + line_start_of_token, word_starts)

        word_start_of_token = np.repeat(word_starts[:-1], np.diff(bounds))
        shift = (line_start_of_token - word_start_of_token).astype(np.int32)
        return Tokens(
            ids=Ragged(lines.ids.values, bounds),
            starts=Ragged(lines.starts.values + shift, bounds),
            ends=Ragged(lines.ends.values + shift, bounds),
        )


def _bounds(lengths: Ints) -> Ints:
    """Where each item starts if items of these lengths are laid end to end, and then where the last one ends."""
    return np.append(0, np.cumsum(lengths))
