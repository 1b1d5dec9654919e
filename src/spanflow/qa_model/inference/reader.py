"""Answers from a trained model. Validation, evaluation, the command line and the served model all come through here."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from spanflow.qa_model.bundle import (
    ENSEMBLE,
    INT8_FILE,
    BundleMetadata,
    load_fingerprints,
    member_folders,
    wrap_load_errors,
)
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer, longest_input
from spanflow.qa_model.data.tokens import Tokenizer
from spanflow.qa_model.data.windows import Windows, sliding_windows
from spanflow.qa_model.hub import revision_of
from spanflow.qa_model.inference.answer import Answer, Context, chunks, passages_in, validate_inputs
from spanflow.qa_model.inference.calibration import calibrated
from spanflow.qa_model.inference.int8_runtime import Int8Model
from spanflow.qa_model.inference.postprocess import (
    Candidate,
    NBest,
    WindowLogits,
    align_logits,
    by_question,
    merge_windows,
)
from spanflow.qa_model.reader_config import ReaderConfig, split_token_budget


class Scorer(Protocol):
    """A torch model, or its int8 form. torch is imported only for the first, as that takes seconds."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def describe(self) -> tuple[str, int]:
        """Where it runs, and how many parameters it has."""

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Each window's row and its logits, [1 + length, 2], in any order."""


class Reader:
    def __init__(
        self, model: Scorer, reading: ReaderConfig, seen: np.ndarray | None = None, unknown_data: Sequence[str] = ()
    ) -> None:
        self.model, self.reading, self.seen, self.unknown_data = model, reading, seen, unknown_data

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto", full: bool | None = None) -> "Reader":
        """A bundle that has an int8 reader answers with it, unless asked for the `full` model, or by default a GPU."""
        folder, full = Path(folder), device not in ("auto", "cpu") if full is None else full
        with wrap_load_errors(folder):
            card, seen = BundleMetadata.load(folder), load_fingerprints(folder)
            if card.architecture == ENSEMBLE:
                members = [Reader.load(member, device, full) for member in member_folders(folder)]
                return Ensemble(members, card.reading, seen, card.unknown_data)
            if card.int8 and not full:
                int8 = Int8Model((folder / INT8_FILE).read_bytes(), SubwordTokenizer.load(folder))
                return cls(int8, card.int8, seen, card.unknown_data)
            from spanflow.qa_model.devices import pick_device
            from spanflow.qa_model.models import ARCHITECTURES

            model = ARCHITECTURES[card.architecture].load(folder)
        return cls(model.for_answering(pick_device(device)), card.reading, seen, card.unknown_data)

    @classmethod
    def from_hugging_face(cls, name: str, device: str = "auto", abstain: bool = False) -> Self:
        """A reader trained elsewhere. Nothing says whether it has learnt to abstain, so the caller does."""
        from spanflow.qa_model.devices import pick_device
        from spanflow.qa_model.models import Transformer

        revision = revision_of(name)
        model = Transformer.from_reader(name, revision, SubwordTokenizer.from_encoder(name, revision))
        question, room = split_token_budget(longest_input(name, revision), ReaderConfig.question)
        window = min(ReaderConfig.window, room)
        overlap = min(ReaderConfig.overlap, window // 2)
        reading = ReaderConfig(window, overlap, question, abstain_below=0.0 if abstain else None)
        return cls(model.for_answering(pick_device(device)), reading, None, [f"hf:{name}"])

    def describe(self) -> tuple[str, int]:
        return self.model.describe()

    def answer(self, question: str, context: Context) -> Answer:
        return self.answer_many([question], [context])[0]

    def answer_many(self, questions: Sequence[str], contexts: Sequence[Context]) -> list[Answer]:
        """One answer for each question, from the context beside it."""
        return [answers[0] for answers in self.top_many(questions, contexts, 1)]

    def top(self, question: str, context: Context, top_k: int = 3) -> list[Answer]:
        """Up to `top_k` answers that do not overlap, best first. If the model abstains, the first is empty."""
        return self.top_many([question], [context], top_k)[0]

    def top_many(self, questions: Sequence[str], contexts: Sequence[Context], top_k: int = 3) -> list[list[Answer]]:
        findings = self.find(questions, contexts, top_k)
        return [self.decide(found, context, top_k) for found, context in zip(findings, contexts)]

    def decide(self, found: NBest, context: Context, top_k: int = 1) -> list[Answer]:
        candidates, threshold = found.best(top_k, self.reading.shared_score), self.reading.abstain_below
        if not candidates or (threshold is not None and found.score_diff < threshold):
            candidates.insert(0, Candidate(np.inf, 0, 0, 0, found.no_answer_probability))
        passages, answers, ceiling = passages_in(context), [], 1.0
        for _, passage, start, end, probability in candidates[:top_k]:
            ceiling = min(ceiling, probability)  # a span can be sure of its own window, and yet come second
            score = calibrated(ceiling, *self.reading.calibration)
            answers.append(Answer(passages[passage][start:end], start, end, score, passage))
        return answers

    def find(self, questions: Sequence[str], contexts: Sequence[Context], top_k: int = 1) -> Iterator[NBest]:
        questions, contexts = list(questions), list(contexts)  # a column of a data frame has its own index
        validate_inputs(questions, contexts, top_k)
        for rows in chunks(range(len(contexts)), contexts.__getitem__):
            pairs = [(row, *each) for row in rows for each in enumerate(passages_in(contexts[row]))]
            findings = {row: NBest() for row in rows}
            for at, page in self.window_logits([questions[row] for row, _, _ in pairs], [text for _, _, text in pairs]):
                row, passage, text = pairs[at]
                findings[row].add(page, passage, text, self.reading, top_k)
            yield from findings.values()

    def window_logits(self, questions: Sequence[str], passages: Sequence[str]) -> Iterator[tuple[int, WindowLogits]]:
        """Each window of each passage, with the number of its question, in any order."""
        reading, tokenizer = self.reading, self.model.tokenizer
        distinct = {text: at for at, text in enumerate(dict.fromkeys(passages))}
        tokens = tokenizer.passages(list(distinct))
        passage_of = np.array([distinct[text] for text in passages])
        owner, offset, length = sliding_windows(tokens.ids.lengths[passage_of], reading.window, reading.overlap)
        asked = tokenizer.questions(questions)
        windows = Windows(asked, tokens.ids, owner, passage_of[owner], offset, length, reading.question)
        for row, logits in self.model.logits(windows):
            passage, within = windows.passage[row], slice(offset[row], offset[row] + length[row])
            yield owner[row], WindowLogits(tokens.starts[passage][within], tokens.ends[passage][within], logits)


# Several readers as one. It takes the mean of their chances for each start and end, on the first one's tokens.


class Ensemble(Reader):
    def __init__(
        self,
        members: list[Reader],
        reading: ReaderConfig,
        seen: np.ndarray | None = None,
        unknown_data: Sequence[str] = (),
    ) -> None:
        super().__init__(members[0].model, reading, seen, unknown_data)
        self.members = members

    def describe(self) -> tuple[str, int]:
        devices, parameters = zip(*(member.describe() for member in self.members))
        return " and ".join(dict.fromkeys(devices)), sum(parameters)

    def window_logits(self, questions: Sequence[str], passages: Sequence[str]) -> Iterator[tuple[int, WindowLogits]]:
        read = (by_question(member.window_logits(questions, passages), len(questions)) for member in self.members)
        for at, (leading, *others) in enumerate(zip(*read)):
            if leading:
                starts, ends, logits = merge_windows(leading)
                each = np.stack([logits, *(align_logits(pages, starts, ends).logits for pages in others)])
                # The totals go back in, since they are what ranks one passage against another.
                totals = np.logaddexp.reduce(each, axis=1, keepdims=True)
                yield at, WindowLogits(starts, ends, np.logaddexp.reduce(each - totals) + totals.mean(axis=0))
