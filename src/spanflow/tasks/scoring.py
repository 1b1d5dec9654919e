"""Checking and scoring that only read: they need no workspace, and make none."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.check import Checked, Note, check
from spanflow.qa_model.data.questions import gc_paused
from spanflow.qa_model.data.sheets import WRITERS, ending
from spanflow.qa_model.files import replacing
from spanflow.qa_model.settings import IngestSettings
from spanflow.tasks.models import Model
from spanflow.tasks.sources import own_test_set, readable, require_apart

log = logging.getLogger(__name__)
Columns = Mapping[Any, str] | None


def questions_to_score(sources: Sequence[str], columns: Columns) -> Checked:
    with readable(sources, test=True) as files:
        checked = check(files, columns, to_score=True)
    checked.require(most_rejected=0.5)
    if checked.rejected:
        log.warning("%d questions cannot be scored. `spanflow check` says why.", len(checked.rejected))
    return checked


def check_sources(
    sources: Sequence[str], test: Sequence[str], settings: IngestSettings, out: Path | None
) -> dict[str, Any]:
    from spanflow.qa_model.data.audit import audit

    if out:
        write = WRITERS[ending(str(out))]
        require_apart(str(out), [*sources, *test])
    with readable(sources) as files, readable(test or own_test_set(sources), test=True) as test_files, gc_paused():
        given = check(test_files, settings.columns, to_score=True) if test_files else None
        summary, notes = audit(check(files, settings.columns), given, settings)
    if out:
        rows = ({"kind": kind[:-1], **note._asdict()} for kind, listed in notes.items() for note in listed)
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as draft:
            write(draft, dict.fromkeys(["kind", *Note._fields], str), rows)
    return summary | {kind: [note._asdict() for note in listed] for kind, listed in notes.items()}


def evaluate_model(model: Model, sources: Sequence[str], columns: Columns) -> dict[str, Any]:
    from spanflow.qa_model.evaluation.examine import examine

    checked = questions_to_score(sources, columns)
    _, scores, cost = examine(model.reader(abstain=not all(checked.kept.answers)), checked.kept)
    return {"model": model.label, **scores, **cost, "rejected": len(checked.rejected)}
