"""Cutting a training window down to two sentences: the answer's, and the one that looks most like the question."""

import re

import numpy as np

from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokens import Ints
from spanflow.qa_model.data.windows import Batch, Windows

_SENTENCE_END = re.compile(r"[.!?。！？।]['\")”]*$")
_SENTENCES = 2
_COUNTED = 2**22  # tokens, which is enough to tell the common from the rare
# A word that a sentence shares with the question counts by its rarity, in nats, from nothing for one token in 150.
_COMMON, _RAREST = 1 / 150, 2e-5
_LUCK = 4.0  # up to this much is added at random, so that the rival is not always the closest


class Cropper:
    def __init__(self, windows: Windows, tokenizer: SubwordTokenizer) -> None:
        vocabulary = tokenizer.backend.get_vocab()
        counts = np.bincount(windows.passages.values[0:_COUNTED], minlength=max(vocabulary.values()) + 1)
        self.rarity = np.log(_COMMON / (counts / counts.sum() + _RAREST)).clip(min=0)
        self.ends = np.zeros(len(counts), bool)
        self.ends[[number for token, number in vocabulary.items() if _SENTENCE_END.search(token)]] = True

    def __call__(self, batch: Batch, labels: Ints, seeds: Ints) -> tuple[Batch, Ints]:
        """A window with no answer is cut too, or its length would give it away.

        A teacher's slots can follow each label. Those that are cut away become slot 0.
        """
        passages = (batch.passages[at] for at in batch.passage_of)
        cropped, moved = zip(*map(self._crop, batch.questions, passages, labels, seeds))
        return Batch(batch.questions, list(cropped), list(range(len(cropped)))), np.stack(moved)

    def _crop(self, question: Ints, passage: Ints, label: Ints, seed: int) -> tuple[Ints, Ints]:
        sentence = np.cumsum(self.ends[passage]) - self.ends[passage]
        likeness = _LUCK * np.random.default_rng(seed).random(sentence[-1] + 1)
        likeness += np.bincount(sentence, np.isin(passage, question) * self.rarity[passage])
        if (gold := label.ravel()[:2]).all():
            likeness[sentence[gold[0] - 1] : sentence[gold[1] - 1] + 1] = np.inf
        kept = (likeness >= np.sort(likeness)[-_SENTENCES:][0])[sentence]
        return passage[kept], np.append(0, np.cumsum(kept) * kept)[label]
