"""Prefect's graph of a run shows which stage each stage's inputs came from."""

from tests.support.runs import api
from tests.support.servers import until

UPSTREAM = {
    "download": set(),
    "ingest": {"download"},
    "tokenize": {"ingest"},
    "filter": {"tokenize"},
    "train": {"ingest", "tokenize", "filter"},
    "evaluate": {"train"},
    "register": {"train", "evaluate"},
    "promote": {"register", "ingest"},
}


def test_the_stages_are_chained(pipeline, prefect_api):
    pipeline()
    [flow_run] = api(prefect_api, "flow_runs/filter", sort="START_TIME_DESC", limit=1)

    def task_runs():
        found = api(prefect_api, "task_runs/filter", flow_runs={"id": {"any_": [flow_run["id"]]}})
        return found if len(found) == len(UPSTREAM) else None

    runs = until(task_runs, 60)
    stage_of = {run["id"]: run["name"].partition("-")[0] for run in runs}
    for run in runs:
        upstream = {stage_of[source["id"]] for sources in run["task_inputs"].values() for source in sources}
        expected = UPSTREAM[stage_of[run["id"]]]
        assert expected <= upstream
        assert upstream <= set(list(UPSTREAM)[: list(UPSTREAM).index(stage_of[run["id"]])])
