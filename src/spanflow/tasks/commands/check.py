"""The work of `spanflow check`. It only reads, so it needs no workspace and makes none."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from spanflow.data.outputs import destination
from spanflow.data.sources import local_copies, own_test_set
from spanflow.qa_model.data.audit import audit
from spanflow.qa_model.data.check import Issue, check
from spanflow.qa_model.data.formats import columns_of
from spanflow.qa_model.data.formats.writers import WRITERS, output_format
from spanflow.qa_model.data.questions import gc_paused
from spanflow.qa_model.settings import IngestSettings


def check_sources(
    sources: Sequence[str], test: Sequence[str], settings: IngestSettings, out: str | None
) -> dict[str, Any]:
    """Report what a run would make of the sources. With `out`, every issue found is also written there as a table."""
    write = WRITERS[output_format(out)] if out else None
    with ExitStack() as stack:
        out_path = stack.enter_context(destination(out, [*sources, *test])) if out else None
        files = stack.enter_context(local_copies(sources))
        test_files = stack.enter_context(local_copies(test or own_test_set(sources), test=True))
        stack.enter_context(gc_paused())

        columns = columns_of(settings)
        checked_test = check(test_files, columns, to_score=True) if test_files else None
        summary, issues_by_kind = audit(check(files, columns), checked_test, settings)
        rows = []
        for kind, issues in issues_by_kind.items():
            summary[kind] = [issue._asdict() for issue in issues]
            rows += [{"kind": kind.removesuffix("s"), **issue} for issue in summary[kind]]
        if write and out_path:
            write(out_path, dict.fromkeys(["kind", *Issue._fields], str), rows)
    return summary
