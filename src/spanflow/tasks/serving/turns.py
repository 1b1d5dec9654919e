"""Sharing one model among requests, a window at a time.

Each request runs `Reader.top_many` in a thread of its own, and only the model's part of that is shared. One thread runs
the model in short turns, on windows from all the requests that wait. So one huge passage delays nobody for longer than
a turn, a GPU gets full batches from many callers, and a request that is abandoned costs nothing after the current turn.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TypeVar

import numpy as np

from spanflow.qa_model.data.tokens import Ints, Ragged
from spanflow.qa_model.data.windows import Windows
from spanflow.qa_model.inference.reader import Ensemble, Reader, Scorer

T = TypeVar("T")

_TURN_SECONDS = 0.1  # a turn has at least one window, which may take longer
_TURNS_PER_ROUND = 4  # the last goes to whoever has waited longest, and the others to whoever has least left to read
_SHORT_TOKENS = 1024
_current_job: ContextVar["Job"] = ContextVar("job")


class Abandoned(Exception):
    """Ends the work on a request that nobody waits for any more."""


@dataclass(eq=False)
class Job:
    """The work of one request.

    Jobs that share a `lock` tokenize and decode one at a time, which bounds the memory and the CPU that large requests
    take beside the model's.
    """

    lock: threading.Lock = field(default_factory=threading.Lock)
    is_abandoned: bool = False

    def run(self, work: Callable[[], T]) -> T:
        """Call `work`, in which a shared model reads for this job."""
        _current_job.set(self)
        with self.lock:
            self.require_wanted()
            return work()

    def wait_for(self, results: SimpleQueue[T]) -> T:
        """Return the next of `results`. Until there is one, other jobs may have the lock."""
        if results.empty():
            self.lock.release()
            result = results.get()
            self.lock.acquire()
        else:
            result = results.get()
        self.require_wanted()
        return result

    def require_wanted(self) -> None:
        if self.is_abandoned:
            raise Abandoned


@dataclass(eq=False)
class _Reading:
    """The windows that a job waits for, and how far the model has got with them."""

    job: Job
    windows: Windows
    tokens: Ints  # of each window
    results: SimpleQueue[tuple[int, np.ndarray] | Exception] = field(default_factory=SimpleQueue)
    taken: int = 0
    waiting_since: float = field(default_factory=time.monotonic)

    @property
    def place_in_line(self) -> int:
        """The tokens left to read. Short readings tie and keep their order, or the longest of them would starve."""
        return 0 if self.tokens.sum() <= _SHORT_TOKENS else int(self.tokens[self.taken :].sum())


class SharedScorer:
    """A `Scorer` that many jobs may call at once."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.tokenizer = scorer.tokenizer
        self.describe = scorer.describe
        self._waiting: list[_Reading] = []
        self._lock = threading.Lock()
        self._model_thread = ThreadPoolExecutor(1, thread_name_prefix="model")  # it ends when this object is dropped
        self._turns = 0
        self._tokens_per_turn = 0.0

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's index and its logits, as `Scorer.logits` describes. Call it inside `Job.run`."""
        reading = _Reading(_current_job.get(), windows, windows.tokens())
        with self._lock:
            if not self._waiting:  # the model's thread stops when it finds nobody here
                self._model_thread.submit(self._take_turns)
            self._waiting.append(reading)
        for _ in range(len(windows)):
            result = reading.job.wait_for(reading.results)
            if isinstance(result, Exception):
                raise result
            yield result

    def _take_turns(self) -> None:
        while turn := self._next_turn():
            started = time.perf_counter()
            try:
                windows = _joined([(reading.windows, rows) for reading, rows in turn])
                owners = [(reading, row) for reading, rows in turn for row in rows.tolist()]
                for index, logits in self.scorer.logits(windows):
                    reading, row = owners[index]
                    reading.results.put((row, logits))
            except Exception as error:  # such as a GPU that is out of memory: these jobs fail, and the next are tried
                for reading, _ in turn:
                    reading.taken = len(reading.windows)
                    reading.results.put(error)
            else:
                self._tokens_per_turn = _TURN_SECONDS * windows.tokens().sum() / (time.perf_counter() - started)

    def _next_turn(self) -> list[tuple[_Reading, Ints]]:
        """Choose as many windows as the model has lately read in a turn's time. None are chosen if nobody waits."""
        with self._lock:
            for reading in self._waiting:
                if reading.job.is_abandoned:
                    reading.taken = len(reading.windows)
                    reading.results.put(Abandoned())
            self._waiting = [reading for reading in self._waiting if reading.taken < len(reading.windows)]
            if not self._waiting:
                return []
            self._turns += 1
            if self._turns % _TURNS_PER_ROUND:
                in_order = sorted(self._waiting, key=lambda reading: reading.place_in_line)
            else:
                in_order = sorted(self._waiting, key=lambda reading: reading.waiting_since)

        turn: list[tuple[_Reading, Ints]] = []
        room = self._tokens_per_turn
        for reading in in_order:
            fitting = int(np.cumsum(reading.tokens[reading.taken :]).searchsorted(room, side="right"))
            if turn and not fitting:
                break
            rows = reading.taken + np.arange(max(fitting, 1))
            turn.append((reading, rows))
            room -= reading.tokens[rows].sum()
            reading.taken += len(rows)
            reading.waiting_since = time.monotonic()
        # Threads that read a window each end together if the shortest come last.
        return sorted(turn, key=lambda chosen: -chosen[0].tokens.max())


def share(reader: Reader) -> Reader:
    """Make the reader's model, or those of its members, take turns among jobs."""
    if isinstance(reader, Ensemble):
        for member in reader.members:
            share(member)
    else:
        reader.model = SharedScorer(reader.model)
    return reader


def _joined(chosen: list[tuple[Windows, Ints]]) -> Windows:
    """One set of windows, from these rows of several sets."""
    questions: list[Ints] = []
    stretches: list[Ints] = []
    stretch_of: list[int] = []
    for windows, rows in chosen:
        batch = windows.batch(rows)
        questions += batch.questions
        stretch_of += [len(stretches) + index for index in batch.passage_of]
        stretches += batch.passages
    passages = _ragged(stretches)
    return Windows(
        questions=_ragged(questions),
        passages=passages,
        question=np.arange(len(questions)),
        passage=np.array(stretch_of),
        offset=np.zeros(len(questions), np.int64),
        length=passages.lengths[stretch_of],
        question_tokens=max(map(len, questions)),
    )


def _ragged(rows: list[Ints]) -> Ragged:
    return Ragged(np.concatenate(rows), bounds=np.cumsum([0, *map(len, rows)]))
