"""The labels that feedback has made: ordinary JSON Lines files, with one label for each question and passage."""

import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from spanflow.qa_model.files import atomic_write, value_digest
from spanflow.tasks.serving.log_files import json_line, make_private_folder, mend, private_opener

_ID = re.compile(rb'"id": ?"([0-9a-f]{32})"')  # within a line's own text, the quotes would be escaped


class LabelStore:
    """A change replaces a whole file, so a run that reads the folder never meets half a line or a replaced label.

    The questions are spread over 16 files, to keep that quick.
    """

    def __init__(self, folder: Path) -> None:
        make_private_folder(folder)
        self.folder = folder
        self._thread_lock = threading.Lock()  # waiting for the other lock means polling it
        self._process_lock = FileLock(folder / ".lock", mode=0o600)
        with self._process_lock:
            for path in folder.glob("labels-?.jsonl"):
                mend(path)
            for path in folder.glob(".labels-*.partial"):
                path.unlink()

    def replace(self, question: str, passages: Sequence[str], labels: Sequence[dict[str, Any]]) -> None:
        """Put `labels` in place of any that the question has on `passages`. They are on disk when this returns."""
        path = self.folder / f"labels-{value_digest(question.strip())[0]}.jsonl"
        replaced = {_label_id(question, passage).encode() for passage in passages}
        make_private_folder(self.folder)  # someone may have moved it away
        with self._thread_lock, self._process_lock:
            if path.exists():
                mend(path)
            with atomic_write(path) as partial, open(partial, "wb", opener=private_opener) as new:
                if path.exists():
                    with path.open("rb") as old:
                        new.writelines(line for line in old if replaced.isdisjoint(_ID.findall(line)))
                new.writelines(json_line({"id": _label_id(question, label["context"])} | label) for label in labels)
            _sync_folder(self.folder)


def _label_id(question: str, passage: str) -> str:
    return value_digest([question.strip(), passage])


def _sync_folder(folder: Path) -> None:
    """Without this, a power cut could undo the renaming of a file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
