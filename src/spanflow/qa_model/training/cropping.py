"""A shortcut for runs that are short of time: cutting each training window down to two sentences.

It keeps the answer's sentence and one distractor, which is the sentence that looks most like the question.
"""

import re

import numpy as np

from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Batch, Windows

_SENTENCE_END = re.compile(r"[.!?。！？।]['\")”]*$")
_SENTENCES_KEPT = 2
_TOKENS_COUNTED = 2**22  # enough of the corpus to tell common tokens from rare ones
# A token that a sentence shares with the question scores its rarity: log(_COMMON_FREQUENCY / its frequency), or 0.
_COMMON_FREQUENCY = 1 / 150
_FREQUENCY_SMOOTHING = 2e-5
_MAX_NOISE = 4.0  # added at random to a sentence's score, so that the distractor is not always the closest


class Cropper:
    """Crops batches of windows, and moves their labels to match."""

    def __init__(self, windows: Windows, tokenizer: SubwordTokenizer) -> None:
        vocabulary = tokenizer.backend.get_vocab()
        counts = np.bincount(windows.passages.values[0:_TOKENS_COUNTED], minlength=max(vocabulary.values()) + 1)
        frequency = counts / counts.sum() + _FREQUENCY_SMOOTHING
        self.rarity = np.log(_COMMON_FREQUENCY / frequency).clip(min=0)

        sentence_end_ids = [token_id for token, token_id in vocabulary.items() if _SENTENCE_END.search(token)]
        self.ends_sentence = np.zeros(len(counts), bool)
        self.ends_sentence[sentence_end_ids] = True

    def __call__(self, batch: Batch, slots: Ints, seeds: Ints) -> tuple[Batch, Ints]:
        """Return the cropped batch, and where `slots` are in it.

        Each window's `slots` are its label, perhaps followed by others. Any that is cut away becomes slot 0.
        A window with no answer is cropped too, or its length would give it away.
        """
        passages = []
        new_slots = []
        for row, question in enumerate(batch.questions):
            passage = batch.passages[batch.passage_of[row]]
            keep = self._tokens_to_keep(question, passage, label=slots[row].ravel()[:2], seed=seeds[row])
            new_slot_of = np.append(0, np.cumsum(keep) * keep)
            passages.append(passage[keep])
            new_slots.append(new_slot_of[slots[row]])
        return Batch(batch.questions, passages, list(range(len(passages)))), np.stack(new_slots)

    def _tokens_to_keep(self, question: Ints, passage: Ints, *, label: Ints, seed: int) -> np.ndarray:
        """Return a mask of the tokens in the best-scoring sentences. Those that the answer touches always stay."""
        ends_sentence = self.ends_sentence[passage]
        sentence_of = np.cumsum(ends_sentence) - ends_sentence
        scores = _MAX_NOISE * np.random.default_rng(seed).random(sentence_of[-1] + 1)
        scores += np.bincount(sentence_of, weights=np.isin(passage, question) * self.rarity[passage])
        if label.all():
            first_sentence, last_sentence = sentence_of[label - 1]
            scores[first_sentence : last_sentence + 1] = np.inf
        lowest_kept = np.sort(scores)[-_SENTENCES_KEPT:][0]
        return scores[sentence_of] >= lowest_kept
