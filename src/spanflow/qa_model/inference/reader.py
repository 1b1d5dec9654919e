"""`Reader`, which answers questions with a trained model, and `Ensemble`, which joins several readers.

Validation, evaluation, the command line and the served model all answer through this module, in three steps:

1. `window_logits` cuts each passage into overlapping windows, and runs the model on those that best match the question.
2. `nbest` decodes each question's windows into candidate spans.
3. `decide` ranks the candidates, calibrates their scores, and abstains if it should.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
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
from spanflow.qa_model.data.ranking import best_windows
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.tokens import Ragged, Tokenizer, Tokens
from spanflow.qa_model.data.windows import Windows, sliding_windows
from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.inference.answer import (
    Answer,
    Context,
    Part,
    chunks,
    passages_in,
    validate_inputs,
    validate_min_score,
)
from spanflow.qa_model.inference.calibration import calibrated
from spanflow.qa_model.inference.int8_runtime import Int8Model
from spanflow.qa_model.inference.long_questions import asking_first
from spanflow.qa_model.inference.nbest import NBest
from spanflow.qa_model.inference.postprocess import WindowLogits, align_logits, by_question, merge_windows
from spanflow.qa_model.reader_config import ReaderConfig

log = logging.getLogger(__name__)
_MAX_TOKENS_PER_CHARACTER = 4  # of a tokenizer that falls back on the bytes of UTF-8


class Scorer(Protocol):
    """What a reader needs of its model, which is a torch `SpanModel` or an `Int8Model`."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def describe(self) -> tuple[str, int]:
        """Return the device's name and the number of parameters."""

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's index and its logits, in any order. They are shaped like `WindowLogits.logits`."""


class Reader:
    """A trained model, with the config that turns its logits into answers.

    `seen` has fingerprints of the passages that the model was trained or validated on, if those are known.
    `unknown_data` names the Hugging Face models that it derives from, whose training passages are not known.
    """

    def __init__(
        self, model: Scorer, config: ReaderConfig, seen: np.ndarray | None = None, unknown_data: Sequence[str] = ()
    ) -> None:
        self.model = model
        self.config = config
        self.seen = seen
        self.unknown_data = unknown_data
        self._has_warned = False

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto", full: bool | None = None) -> "Reader":
        """Load a bundle, the folder that training saves a model in.

        If the bundle has an int8 model, that one answers, on the CPU, unless `full` asks for the full-precision
        model. By default `full` is true only if `device` names a GPU.
        """
        folder = Path(folder)
        if full is None:
            full = device not in ("auto", "cpu")
        with wrap_load_errors(folder):
            metadata = BundleMetadata.load(folder)
            seen = load_fingerprints(folder)
            if metadata.architecture == ENSEMBLE:
                members = [Reader.load(member, device, full) for member in member_folders(folder)]
                return Ensemble(members, metadata.reader_config, seen=seen, unknown_data=metadata.unknown_data)
            if metadata.int8 and not full:
                int8_model = Int8Model((folder / INT8_FILE).read_bytes(), SubwordTokenizer.load(folder))
                return cls(int8_model, metadata.int8, seen=seen, unknown_data=metadata.unknown_data)

            # These import torch, which takes seconds, and which an int8 model does without.
            from spanflow.qa_model.devices import pick_device
            from spanflow.qa_model.models import ARCHITECTURES

            model = ARCHITECTURES[metadata.architecture].load(folder)
        scorer = model.for_inference(pick_device(device), metadata.reader_config.cpu_bf16)
        return cls(scorer, metadata.reader_config, seen=seen, unknown_data=metadata.unknown_data)

    @classmethod
    def from_hugging_face(cls, name: str, device: str = "auto", abstain: bool = False) -> Self:
        """Load a question-answering model that was trained elsewhere, from the hub or a local folder.

        Its files do not say whether it was trained on unanswerable questions, so the caller says if it may `abstain`.
        """
        from spanflow.qa_model.devices import pick_device
        from spanflow.qa_model.inference.hf_import import load_hf_model

        model, config = load_hf_model(name)
        config = replace(config, abstain_below=0.0 if abstain else None)
        return cls(model.for_inference(pick_device(device), config.cpu_bf16), config, unknown_data=[f"hf:{name}"])

    def reading_everything(self) -> Self:
        """Return a reader that reads every window of a long passage, and not only those that rank highest."""
        reader = copy(self)
        reader.config = replace(self.config, read_tokens=None)
        return reader

    @property
    def has_parts(self) -> bool:
        """Whether it has learnt answers in several parts."""
        return self.config.part_threshold is not None

    @property
    def no_answer(self) -> Answer:
        """The empty answer, with the fields that its other answers have."""
        return Answer("", start=0, end=0, score=0.0, parts=() if self.has_parts else None)

    def describe(self) -> tuple[str, int]:
        """Return the device's name and the number of parameters."""
        return self.model.describe()

    def answer(self, question: str, context: Context, *, min_score: float = 0.0) -> Answer:
        """Return the best answer in a passage, or in a list of passages. It is empty if it scores below `min_score`."""
        return self.answer_many([question], [context], min_score=min_score)[0]

    def answer_many(
        self, questions: Sequence[str], contexts: Sequence[Context], *, min_score: float = 0.0
    ) -> list[Answer]:
        """Return the best answer to each question, from the context at the same index."""
        return [answers[0] for answers in self.top_many(questions, contexts, top_k=1, min_score=min_score)]

    def top(self, question: str, context: Context, top_k: int = 3, *, min_score: float = 0.0) -> list[Answer]:
        """Return up to `top_k` answers that do not overlap, best first. If the model abstains, the first is empty."""
        return self.top_many([question], [context], top_k, min_score=min_score)[0]

    def top_many(
        self, questions: Sequence[str], contexts: Sequence[Context], top_k: int = 3, *, min_score: float = 0.0
    ) -> list[list[Answer]]:
        """Return `top` for each question, from the context at the same index."""
        questions = list(questions)  # a column of a data frame would be looked up by its own index
        contexts = list(contexts)
        validate_inputs(questions, contexts, top_k)
        validate_min_score(min_score)
        self.require_readable(questions)
        nbests = self.nbest(questions, contexts, top_k)
        return [self.decide(nbest, context, top_k, min_score) for nbest, context in zip(nbests, contexts)]

    def require_readable(self, questions: Sequence[str]) -> None:
        """Raise SpanflowError for the first of the `refusals`, if there is any."""
        for number, refusal in enumerate(self.refusals(questions), start=1):
            if refusal:
                raise SpanflowError(f"Question {number} cannot be answered: {refusal}.")

    def refusals(self, questions: Sequence[str]) -> list[str | None]:
        """Return, for each question, why the model cannot read it, or None if it can."""
        limit = self.config.longest_question
        reasons: list[str | None] = [None] * len(questions)
        # Few questions have enough characters to be too long, and only those are tokenized.
        rows = [row for row, text in enumerate(questions) if (len(text) + 1) * _MAX_TOKENS_PER_CHARACTER > limit]
        if not rows:
            return reasons
        lengths = self._question_ids([questions[row] for row in rows]).lengths
        for row, length in zip(rows, lengths.tolist()):
            if length <= limit:
                continue
            if self.config.longest_input is None:
                self._warn_of_cut_questions()
            else:
                reasons[row] = f"the question has {length:,} tokens, and this model reads at most {limit:,}"
        return reasons

    def _warn_of_cut_questions(self) -> None:
        if not self._has_warned:
            log.warning(
                "This model reads only the first %d tokens of a question. Train it again to have longer ones read.",
                self.config.question,
            )
        self._has_warned = True

    def window_logits(self, questions: Sequence[str], passages: Sequence[str]) -> Iterator[tuple[int, WindowLogits]]:
        """Run the model on each question with the passage at the same index.

        Yield the question's index and the logits for each window that is read, in any order.
        """
        tokenizer = self.model.tokenizer
        unique_passages = list(dict.fromkeys(passages))  # many questions share a passage, which is tokenized once
        index_of_passage = {text: index for index, text in enumerate(unique_passages)}
        passage_of_question = np.array([index_of_passage[text] for text in passages])
        passage_tokens = tokenizer.passages(unique_passages)
        question_ids = self._question_ids(questions)

        # All questions of ordinary length are read together. A long one may need smaller windows.
        rows_by_room = defaultdict(list)
        for row, length in enumerate(question_ids.lengths.tolist()):
            rows_by_room[max(length, self.config.question)].append(row)
        for room, rows in rows_by_room.items():
            config = self.config.with_room_for(room)
            yield from self._read(question_ids, passage_tokens, passage_of_question, np.array(rows), config)

    def _question_ids(self, questions: Sequence[str]) -> Ragged:
        """Tokenize the questions. One that is longer than those the model learnt from is reordered first."""
        ids = self.model.tokenizer.questions(questions)
        is_long = ids.lengths > self.config.question
        if self.config.longest_input is None or not is_long.any():
            return ids
        reordered = [asking_first(text) if long else text for text, long in zip(questions, is_long)]
        return self.model.tokenizer.questions(reordered)

    def _read(
        self, questions: Ragged, tokens: Tokens, passage_of_question: np.ndarray, rows: np.ndarray, config: ReaderConfig
    ) -> Iterator[tuple[int, WindowLogits]]:
        """Do `window_logits` for the questions `rows`, with the window sizes of `config`."""
        passage_lengths = tokens.ids.lengths[passage_of_question[rows]]
        row_of_window, offsets, lengths = sliding_windows(passage_lengths, config.window, config.overlap)
        question_of_window = rows[row_of_window]
        windows = Windows(
            questions=questions,
            passages=tokens.ids,
            question=question_of_window,
            passage=passage_of_question[question_of_window],
            offset=offsets,
            length=lengths,
            question_tokens=config.question,
        )
        if config.read_tokens:
            windows = best_windows(windows, math.ceil(config.read_tokens / config.window))
        for index, logits in self.model.logits(windows):
            passage = windows.passage[index]
            in_window = slice(windows.offset[index], windows.offset[index] + windows.length[index])
            starts = tokens.starts[passage][in_window]
            ends = tokens.ends[passage][in_window]
            yield windows.question[index], WindowLogits(starts, ends, logits)

    def nbest(self, questions: Sequence[str], contexts: Sequence[Context], top_k: int = 1) -> Iterator[NBest]:
        """Yield the candidate answers to each question, in order, with up to `top_k` from each window."""
        for rows in chunks(range(len(questions)), context=lambda row: contexts[row]):
            # The model reads pairs of a question and one passage, so a question with three passages makes three.
            pair_origins = []
            pair_questions = []
            pair_passages = []
            for row in rows:
                for passage_number, passage in enumerate(passages_in(contexts[row])):
                    pair_origins.append((row, passage_number))
                    pair_questions.append(questions[row])
                    pair_passages.append(passage)

            nbests = {row: NBest() for row in rows}
            for pair, window in self.window_logits(pair_questions, pair_passages):
                row, passage_number = pair_origins[pair]
                nbests[row].add(window, passage_number, text=pair_passages[pair], config=self.config, top_k=top_k)
            yield from nbests.values()

    def decide(self, found: NBest, context: Context, top_k: int = 1, min_score: float = 0.0) -> list[Answer]:
        """Turn one question's candidates into up to `top_k` answers. If the model abstains, the first is empty.

        This does not run the model, so validation can try another threshold or calibration on the same candidates.
        """
        config = self.config
        passages = passages_in(context)
        answers = []
        for candidate in found.best(top_k, config):
            text = passages[candidate.passage][candidate.start : candidate.end]
            score = calibrated(candidate.score, *config.calibration)
            parts = tuple(Part(part.text, part.start, part.end) for part in candidate.parts or [candidate])
            answer = Answer(text, candidate.start, candidate.end, score, candidate.passage)
            answers.append(replace(answer, parts=parts) if self.has_parts else answer)
        if not answers or (config.abstain_below is not None and found.score_diff < config.abstain_below):
            score = calibrated(found.no_answer_score(config), *config.calibration_of(""))
            answers.insert(0, replace(self.no_answer, score=score))

        best, *others = answers[:top_k]
        if best.score < min_score:
            return [replace(self.no_answer, score=best.score)]
        kept = [best]
        for answer in others:
            if answer.score < min_score:
                break
            # Candidates are ranked by logit, so a later one can score more in its own window. Scores must not rise.
            kept.append(replace(answer, score=min(answer.score, kept[-1].score)))
        return kept


class Ensemble(Reader):
    """Several readers that answer as one. It averages their start and end probabilities, on the first one's tokens.

    They would each rank other windows highest, so they all read everything.
    """

    def __init__(
        self,
        members: list[Reader],
        config: ReaderConfig,
        seen: np.ndarray | None = None,
        unknown_data: Sequence[str] = (),
    ) -> None:
        super().__init__(members[0].model, config, seen=seen, unknown_data=unknown_data)
        self.members = [member.reading_everything() for member in members]

    def describe(self) -> tuple[str, int]:
        """Return the names of the members' devices, and their total number of parameters."""
        devices, parameters = zip(*(member.describe() for member in self.members))
        return " and ".join(dict.fromkeys(devices)), sum(parameters)

    def refusals(self, questions: Sequence[str]) -> list[str | None]:
        """Return the first reason that any member has to refuse each question."""
        by_member = [member.refusals(questions) for member in self.members]
        return [next(filter(None, reasons), None) for reasons in zip(*by_member)]

    def window_logits(self, questions: Sequence[str], passages: Sequence[str]) -> Iterator[tuple[int, WindowLogits]]:
        """Yield one window for each question, which covers its whole passage, since members cut windows differently."""
        by_member = [by_question(member.window_logits(questions, passages), len(questions)) for member in self.members]
        for question, (first_member, *other_members) in enumerate(zip(*by_member)):
            if not first_member:  # the passage has no tokens
                continue
            starts, ends, first_logits = merge_windows(first_member)
            other_logits = [align_logits(windows, starts, ends).logits for windows in other_members]
            member_logits = np.stack([first_logits, *other_logits])  # [members, 1 + tokens, 2]

            log_normalizers = np.logaddexp.reduce(member_logits, axis=1, keepdims=True)
            log_summed_probabilities = np.logaddexp.reduce(member_logits - log_normalizers)
            # The normalizers are added back, since they are what ranks one passage against another.
            logits = log_summed_probabilities + log_normalizers.mean(axis=0)
            yield question, WindowLogits(starts, ends, logits)
