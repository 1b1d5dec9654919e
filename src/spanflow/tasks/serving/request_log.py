"""The log of requests and their answers, in JSON Lines files that other commands read as unlabelled questions."""

from __future__ import annotations

import json
import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spanflow.tasks.serving.log_files import json_line, make_private_folder, mend, private_opener, timestamp
from spanflow.tasks.serving.records import Outcome

_PATTERN = "served-*.jsonl"
_FILES = 50  # in a full log, which shrinks by one file at a time


class RequestLog:
    """Appends to one file after another, and deletes the oldest to stay within `most_bytes`.

    Each server writes files of its own, so several can share the folder.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        make_private_folder(folder)
        self.folder = folder
        self.most_bytes = most_bytes
        self._lock = threading.Lock()
        self._file = folder  # replaced at the first write, since there is no room yet
        self._room = 0
        for path in self._newest_first():
            mend(path)

    def add(self, request_id: str, model: str, outcomes: Sequence[Outcome]) -> None:
        """Log the records that were answered. Raises OSError if the disk takes no more."""
        lines = b"".join(
            json_line(_entry(f"{request_id}-{row}", len(outcomes), model, outcome))
            for row, outcome in enumerate(outcomes)
            if outcome.answers
        )
        if not lines:
            return
        if len(lines) > self.most_bytes:
            raise OSError("a request is larger than the whole log may be")
        with self._lock:
            if len(lines) > self._room:
                self._start_file(room=max(len(lines), self.most_bytes // _FILES))
            try:
                with open(self._file, "ab", opener=private_opener) as file:
                    file.write(lines)
            except OSError:
                self._room = 0
                mend(self._file)
                raise
            self._room -= len(lines)

    def find(self, request_id: str, row: int) -> dict[str, Any] | None:
        """The entry of one record, if it is still kept."""
        beginning = json.dumps({"id": f"{request_id}-{row}"}).removesuffix("}").encode()
        for path in self._newest_first():
            with suppress(FileNotFoundError), path.open("rb") as file:
                for line in file:
                    if line.startswith(beginning):
                        return json.loads(line)
        return None

    def _start_file(self, room: int) -> None:
        make_private_folder(self.folder)  # someone may have moved it away
        used = room
        for path in self._newest_first():
            with suppress(FileNotFoundError):
                used += path.stat().st_size
                if used > self.most_bytes:
                    path.unlink()
        self._file = self.folder / f"served-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}.jsonl"
        self._room = room

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob(_PATTERN), reverse=True)


def _entry(entry_id: str, records: int, model: str, outcome: Outcome) -> dict[str, Any]:
    """No name here is that of a label's column, at any depth, so that a served answer is never learnt from."""
    best = outcome.answers[0]
    passages = outcome.query.passages
    more: dict[str, Any] = {"served_passage": best.passage}
    if passages is None:
        answers: Sequence[Any] = outcome.answers
        excerpts = {(answer.file, answer.context_start): answer.context for answer in answers}
        passages = list(excerpts.values())
        more = {"served_passage": 0, "served_excerpts": list(excerpts)}
    if best.parts:  # with a "start" and an "end", they could be taken for an annotation tool's spans
        more["served_parts"] = [{"text": part.text, "at": part.start} for part in best.parts]
    return {
        "id": entry_id,
        "question": outcome.query.question,
        "context": passages[0] if len(passages) == 1 else passages,
        "served_answer": best.answer,
        "served_start": best.start,
        "served_score": best.score,
        **more,
        "served_by": model,
        "served_at": timestamp(),
        "served_records": records,
    }
