"""Sweeps: resuming one, pruning its trials, and registering only its winner."""

import shutil

from spanflow.flows import local
from spanflow.tasks.registry import tracking
from tests.support.runs import TRAINED, Fault, Process, ran

RATES = "train.learning_rate=0.03,0.031,1e-7,1e30"


def test_a_killed_sweep_resumes_stops_poor_trials_and_tests_only_its_winner(pipeline, cli, home):
    pipeline.seed()
    config = local.configured(None, pipeline.settings, data=pipeline.data, model="affinity")
    asked = {"flow": "tuning.sweep", "config": config, "search": RATES, "at_once": 2}
    at_the_end_of_trial_2 = Fault("open", r"/train/.*curve\.json\.\d+\.partial', 'w", nth=2)
    assert Process(local.run, asked, at_the_end_of_trial_2).died()

    result = cli(*pipeline.command("sweep"), "--search", RATES, "--at-once", 2, "--json")
    first, second, slow, wild = result["trials"]
    assert [trial["cached"] for trial in (first, second)] == [True, False]
    assert [trial["state"] for trial in result["trials"]] == ["finished", "finished", "stopped", "failed"]
    assert len(slow["rungs"]) < 3 and "loss is not finite" in wild["error"]
    assert (result["version"], result["promoted"], result["f1"], result["best_trial"]) == (1, True, 100, 1)
    assert [len(list(home.glob(f"cache/{stage}/*"))) for stage in ("tokenize", "evaluate")] == [1, 1]
    with tracking.connect() as client:
        parent = client.get_run(result["sweep_run_id"]).info
        nested = client.search_runs([parent.experiment_id], f"tags.`mlflow.parentRunId` = '{parent.run_id}'")
    assert len(nested) == 4 and [run.info.run_id for run in nested if "f1" in run.data.metrics] == [result["run_id"]]


def test_a_winner_with_the_settings_of_its_start_is_still_registered(pipeline, cli):
    pipeline.seed(TRAINED)
    result = cli(*pipeline.command("sweep"), "--from", "champion", "--search", "train.seed=0,1", "--json")
    assert (result["best"], result["version"], result["from"]) == ({"train.seed": 0}, 2, "spanflow v1")


def test_length_caps_are_searched_and_the_same_sweep_again_does_nothing_even_after_pruning(pipeline, cli, home):
    pipeline.seed()
    command = *pipeline.command("sweep"), "--search", "filter.passage=4,32,64"
    shown = cli(*command)
    assert "failed" in shown and "won: --set filter.passage=" in shown
    shutil.rmtree(home / "cache/train")
    again = cli(*command, "--json")
    assert ran(again) == [] and [trial["cached"] for trial in again["trials"]] == [False, True, True]
