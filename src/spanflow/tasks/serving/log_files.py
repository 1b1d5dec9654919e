"""The files of a server's log. They hold users' text, so only their owner may read them."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spanflow.data.sources import MAY_BE_EMPTY


def make_private_folder(folder: Path) -> None:
    """A schedule may name it as a source while it is still empty. A folder that exists already keeps its mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / MAY_BE_EMPTY).touch(mode=0o600)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def json_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode() + b"\n"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def mend(path: Path) -> None:
    """Drop a last line that a crash or a full disk cut off, and then the file if it is empty. Neither can be read."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read() == b"\n":
            return
        file.seek(0)
        whole, line_end, last = file.read().rpartition(b"\n")
        try:
            json.loads(last)
            file.write(b"\n")  # an editor left it off
            return
        except ValueError:
            file.truncate(len(whole + line_end))
    if not whole:
        path.unlink()
