"""The cache folders that are changed in place, and the databases in them.

Every change is a transaction of SQLite's or a commit of tantivy's, so a run that is killed keeps what it had finished.
"""

import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TypeVar

from spanflow.qa_model.errors import SpanflowError, is_disk_full
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import locked_folder

log = logging.getLogger(__name__)
T = TypeVar("T")
_BUSY_SECONDS = 600


def work_in_folder(key: CacheKey, work: Callable[[Path], T]) -> T:
    """Call `work` on the key's folder, which no other process changes meanwhile. If it is damaged, start it afresh."""
    with locked_folder(key) as folder:
        try:
            return work(_marked_as_used(folder))
        except (sqlite3.DatabaseError, ValueError) as error:  # tantivy raises ValueError
            if isinstance(error, SpanflowError | sqlite3.OperationalError) or is_disk_full(error):
                raise
            log.info("%s: starting again, as its cached files were damaged.", key.stage)
        shutil.rmtree(folder)
        return work(_marked_as_used(folder))


def database(folder: Path) -> AbstractContextManager[sqlite3.Connection]:
    """The folder's database. Only what has been committed is kept when the block ends."""
    return closing(sqlite3.connect(folder / "cache.sqlite", timeout=_BUSY_SECONDS))


def _marked_as_used(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "last-used").touch()  # pruning goes by last use
    return folder
