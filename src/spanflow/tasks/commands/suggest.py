"""The work of `spanflow suggest`: choosing unlabelled questions, and writing them to a file for review."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from spanflow.data.outputs import destination
from spanflow.data.sources import local_copies
from spanflow.qa_model.data.fingerprints import fingerprints, share_seen
from spanflow.qa_model.data.formats import Columns
from spanflow.qa_model.data.formats.review import RANDOM
from spanflow.qa_model.data.formats.writers import output_format
from spanflow.qa_model.data.split_record import SplitRecord
from spanflow.qa_model.data.traffic import Keys, Traffic, key_of, sample
from spanflow.qa_model.errors import SpanflowError, redact
from spanflow.qa_model.inference import review_files
from spanflow.qa_model.inference.suggestions import choose, sample_size
from spanflow.tasks.registry.lineage import split_record_of
from spanflow.tasks.registry.model_ref import ModelRef

_MAX_LISTED_ERRORS = 1000
_LABELLED = "labelled already"
_ON_LEARNT_PASSAGES = "on passages that the model has learnt (to leave out only its labels, give them as --labelled)"
_TOO_LONG = "on passages too long for a spreadsheet's cell (a .json or .jsonl file can hold them)"


def suggest(
    model: ModelRef,
    sources: Sequence[str],
    count: int,
    out: str,
    labelled: Sequence[str] = (),
    abstain: bool = False,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Write up to `count` questions to `out`, which must be new, and return what was chosen and what was left out."""
    if not sources:
        raise SpanflowError("There is nothing to choose from: `data` names no source.")
    if count < 1:
        raise SpanflowError(f"The count must be at least 1, not {count}.")
    out = out.replace("{date}", datetime.now(UTC).date().isoformat())
    ending = output_format(out, also=[review_files.LABEL_STUDIO])

    with destination(out, sources, replace=False) as path:
        traffic = read_traffic(sources, columns)
        elsewhere = read_traffic(labelled, columns)
        reader = model.reader(abstain)
        earlier = _earlier_splits(model, reader.seen)
        done = traffic.labelled | elsewhere.labelled | elsewhere.handed_out | _known_questions(model, earlier)

        reasons: dict[Keys, str] = {}
        if not labelled and not len(earlier.questions):  # only its passages are on record
            reasons |= dict.fromkeys(_on_passages(traffic, earlier.learnt), _ON_LEARNT_PASSAGES)
        if ending in review_files.SPREADSHEETS:
            reasons |= {keys: _TOO_LONG for keys, row in traffic.rows.items() if not review_files.fits_a_cell(row)}
        reasons |= {keys: _LABELLED for keys in traffic.rows if not done.isdisjoint(keys)}
        left_out = Counter(reasons.values())

        # With one seed for all rounds, later samples would fill up with the sure questions that earlier ones passed.
        drawn = sample(traffic.rows.keys() - reasons, sample_size(count), seed=f"{model.digest} {len(done)}")
        suggestions = choose(reader, [traffic.rows[keys] for keys in drawn], count, earlier)
        if not suggestions:
            why = "".join(f" {number:,} are {reason}." for reason, number in left_out.items())
            raise SpanflowError(f"None of the {len(traffic.rows):,} different questions is left to label.{why}")
        review_files.write_for_review(suggestions, path, ending)

    return {
        "model": model.label,
        "out": redact(out),
        "total": len(traffic.rows),
        "suggested": len(suggestions),
        "for_testing": sum(suggestion.chosen_as == RANDOM for suggestion in suggestions),
        "left_out": dict(left_out),
        "label_studio_config": review_files.LABEL_STUDIO_CONFIG if ending == review_files.LABEL_STUDIO else None,
        "failed": len(traffic.unreadable),
        "errors": [issue._asdict() for issue in traffic.unreadable[:_MAX_LISTED_ERRORS]],
    }


def read_traffic(sources: Sequence[str], columns: Columns | None, test: bool = False) -> Traffic:
    with local_copies(sources, test=test) as files:
        return Traffic.read(files, columns)


def _earlier_splits(model: ModelRef, seen: np.ndarray | None) -> SplitRecord:
    """The splits that the next training will keep. Outside the registry, only the passages `seen` are known."""
    if model.version:
        return split_record_of(model.version)
    return SplitRecord() if seen is None else SplitRecord(learnt=seen)


def _known_questions(model: ModelRef, earlier: SplitRecord) -> set[float]:
    """The questions that the model's lineage has used, and those of its test set, which `--eval` may have given."""
    known = set(earlier.questions.tolist())
    if model.version:
        with model.version.test_set() as test_set:
            known.update(key_of(question.text, question.context) for question in test_set.questions().questions)
    return known


def _on_passages(traffic: Traffic, learnt: np.ndarray) -> list[Keys]:
    """The questions that have a passage whose fingerprints are all in `learnt`."""
    if not len(learnt):
        return []
    passages = list({passage for row in traffic.rows.values() for passage in row.passages})
    shares = share_seen([fingerprints(passage) for passage in passages], learnt)
    seen = {passage for passage, share in zip(passages, shares) if share == 1}
    return [keys for keys, row in traffic.rows.items() if not seen.isdisjoint(row.passages)]
