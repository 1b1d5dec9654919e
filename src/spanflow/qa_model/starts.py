"""Choosing the trained reader to start from, when the data is too small to teach a bare encoder the task."""

from pathlib import Path
from typing import NamedTuple

ENOUGH_QUESTIONS = 50_000  # to train on; SQuAD has more
_QUESTIONS_TO_TELL_THE_LANGUAGE = 200


class Readers(NamedTuple):
    """Two readers of one size on the Hugging Face hub, both trained on SQuAD 2.0."""

    english: str
    multilingual: str


STANDARD = Readers("deepset/tinyroberta-squad2", "deepset/xlm-roberta-base-squad2")
LARGE = Readers("deepset/roberta-large-squad2", "deepset/xlm-roberta-large-squad2")


class Start(NamedTuple):
    """The reader to start from, or None for the bare encoder, and why."""

    reader: str | None
    reason: str


def choose_start(train: Path, train_questions: int, readers: Readers) -> Start:
    """Choose for the question set in the folder `train`."""
    if train_questions >= ENOUGH_QUESTIONS:
        return Start(None, f"{train_questions:,} training questions are enough to teach the task")

    from spanflow.qa_model.data.language import is_english  # only now, which keeps a rerun on SQuAD quick
    from spanflow.qa_model.data.questions import QuestionSet

    reason = f"{train_questions:,} training questions are too few to teach the task"
    if is_english(QuestionSet.read(train, _QUESTIONS_TO_TELL_THE_LANGUAGE)):
        return Start(readers.english, reason)
    return Start(readers.multilingual, f"{reason}, and they are not all in English prose")
