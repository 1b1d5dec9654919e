"""The stages of the pipeline, each a Prefect task. The folders beside them hold what the stages share."""
