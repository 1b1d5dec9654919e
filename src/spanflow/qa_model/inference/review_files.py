"""Writing suggestions for a person to review, as a sheet or Label Studio tasks. formats/review.py reads them back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.formats.columns import Conventions, candidates, folded
from spanflow.qa_model.data.formats.review import ACCEPT, CHOSEN_AS, NOTHING_SUGGESTED, SUGGESTED_SPANS, SUGGESTION
from spanflow.qa_model.data.formats.writers import WRITERS, write_workbook
from spanflow.qa_model.files import value_digest
from spanflow.qa_model.inference.rows import spans_of
from spanflow.qa_model.inference.suggestions import Suggestion

LABEL_STUDIO = ".json"
SPREADSHEETS = (".xlsx", ".csv", ".tsv")
_CELL_CHARACTERS = 32_767  # Excel cuts a longer text short
_MODEL_VERSION = "spanflow"  # always the same, since a project shows the predictions of only one version

LABEL_STUDIO_CONFIG = """\
<View>
  <Header value="$question" size="3"/>
  <Text name="help" value="If the highlight is right, submit. If not, delete it, click Answer and mark the text."/>
  <Labels name="answer" toName="text">
    <Label value="Answer" background="#22c55e"/>
  </Labels>
  <Choices name="verdict" toName="text">
    <Choice value="No answer"/>
  </Choices>
  <Text name="text" value="$text"/>
</View>
"""

# A sheet's own columns, with their widths. The reviewer fills in the three after the suggestion.
_WIDTHS = {
    "question": 36,
    SUGGESTION: 30,
    ACCEPT: 8,
    "answer": 30,
    "no_answer": 11,
    "context": 100,
    "score": 7,
    CHOSEN_AS: 11,
    "question_id": 14,
    "document_id": 14,
    SUGGESTED_SPANS: 18,
}
# These would be taken for a review. "verdict" is in the config above, and Label Studio's exports have the others.
_RESERVED_NAMES = {folded(name) for name in (*_WIDTHS, "verdict", "annotation_id", "lead_time", "ground_truth")}


def fits_a_cell(row: Row) -> bool:
    return all(len(passage) <= _CELL_CHARACTERS for passage in row.passages)


def write_for_review(suggestions: Sequence[Suggestion], path: Path, ending: str) -> None:
    """Write the suggestions in the format that `ending` names."""
    if ending == LABEL_STUDIO:
        tasks = [_task(suggestion) for suggestion in suggestions]
        path.write_text(json.dumps(tasks, indent=1), encoding="utf-8")
        return
    rows = [_sheet_row(suggestion) for suggestion in suggestions]
    columns = {name: float if name == "score" else str for row in rows for name in row}
    if ending == ".xlsx":
        write_workbook(path, columns, rows, widths=_WIDTHS)
    else:
        WRITERS[ending](path, columns, rows)


def _sheet_row(suggestion: Suggestion) -> dict[str, Any]:
    row, answer, _ = suggestion
    return {
        "question": row.question,
        SUGGESTION: answer.text or NOTHING_SUGGESTED,
        ACCEPT: None,
        "answer": None,
        "no_answer": None,
        "context": row.context,
        "score": round(answer.score, 2),
        SUGGESTED_SPANS: json.dumps(spans_of(answer)),
        **_origin(suggestion),
    }


def _task(suggestion: Suggestion) -> dict[str, Any]:
    row, answer, _ = suggestion
    regions = []
    for start, end in spans_of(answer):
        span = {"start": start, "end": end, "text": row.context[start:end], "labels": ["Answer"]}
        regions.append({"from_name": "answer", "to_name": "text", "type": "labels", "value": span})
    if not regions:
        choice = {"choices": ["No answer"]}
        regions.append({"from_name": "verdict", "to_name": "text", "type": "choices", "value": choice})
    return {
        "data": {"question": row.question, "text": row.context, **_origin(suggestion)},
        "predictions": [{"model_version": _MODEL_VERSION, "score": round(answer.score, 2), "result": regions}],
    }


def _origin(suggestion: Suggestion) -> dict[str, str]:
    """How the question was chosen and where it is from. The split needs the first, and the gate's slices the rest."""
    row = suggestion.row
    return {
        CHOSEN_AS: suggestion.chosen_as,
        "question_id": str(row.id or value_digest([row.question, row.context])[:12]),
        **({"document_id": row.document} if row.document else {}),
        **_own_columns(row),
    }


def _own_columns(row: Row) -> dict[str, str]:
    """The row's other columns, but for what a server answered, and for names that mean something to the readers."""
    usual = Conventions.of(None)
    return {
        name: text
        for name, text in row.extras.items()
        if folded(name) not in _RESERVED_NAMES and not name.startswith("served_") and not candidates((name,), usual)
    }
