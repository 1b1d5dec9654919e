"""`spanflow check`, which only reads: it needs no workspace, and makes none."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from spanflow.data.outputs import destination
from spanflow.data.sources import own_test_set, readable
from spanflow.qa_model.data.audit import audit
from spanflow.qa_model.data.check import Issue, check
from spanflow.qa_model.data.formats.writers import WRITERS, ending
from spanflow.qa_model.data.questions import gc_paused
from spanflow.qa_model.settings import IngestSettings


def check_sources(
    sources: Sequence[str], test: Sequence[str], settings: IngestSettings, out: str | None
) -> dict[str, Any]:
    write = WRITERS[ending(out)] if out else None
    with (
        destination(out, [*sources, *test]) if out else nullcontext() as path,
        readable(sources) as files,
        readable(test or own_test_set(sources), test=True) as test_files,
        gc_paused(),
    ):
        given = check(test_files, settings.columns, to_score=True) if test_files else None
        summary, notes = audit(check(files, settings.columns), given, settings)
        if write and path:
            rows = ({"kind": kind[:-1], **note._asdict()} for kind, listed in notes.items() for note in listed)
            write(path, dict.fromkeys(["kind", *Issue._fields], str), rows)
    return summary | {kind: [note._asdict() for note in listed] for kind, listed in notes.items()}
