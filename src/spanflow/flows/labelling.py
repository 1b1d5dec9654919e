"""The flow that chooses what to label next."""

from typing import Any

from prefect import flow

from spanflow import DEFAULT_NAME
from spanflow.flows.config import Sources, as_list
from spanflow.flows.context import flow_context
from spanflow.flows.summary import publish_bad_rows
from spanflow.qa_model.overrides import Overrides, column_overrides
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.stage import publish_artifact


@flow(persist_result=False)
def suggest(
    data: Sources,
    out: str,
    count: int = 200,
    model: str | int = "champion",
    labelled: Sources | None = None,
    name: str = DEFAULT_NAME,
    abstain: bool = False,
    settings: Overrides | None = None,
) -> dict[str, Any]:
    """Choose the questions to label next, and write them to a file for review.

    Args:
        data: Unlabelled questions, or a server's log: paths or URLs.
        out: A new path or s3:// URL, such as review-{date}.xlsx. One that ends in .json is for Label Studio.
        count: How many questions to choose.
        model: A version, an alias or hf:NAME.
        labelled: More labels, or earlier files for review, whose questions are left out.
        name: The name in MLflow's registry.
        abstain: Whether an hf: reader may give no answer. A version knows for itself.
        settings: Your own column names, such as "ingest.columns.context=Body".
    """
    from spanflow.tasks.commands.suggest import suggest

    with flow_context():
        summary = suggest(
            ModelRef.resolve(model, name),
            sources=as_list(data),
            count=count,
            out=out,
            labelled=as_list(labelled),
            abstain=abstain,
            columns=column_overrides(settings),
        )
    counts = {key: summary[key] for key in ("model", "out", "total", "suggested", "for_testing", "failed")}
    publish_artifact("suggestions", "What was chosen, and what was left out", [counts | summary["left_out"]])
    publish_bad_rows(summary)
    return summary
