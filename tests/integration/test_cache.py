"""Each stage reruns when, and only when, something that shapes it has changed."""

import json
import os
import shutil
from pathlib import Path

import pytest

import spanflow
from spanflow import SpanflowError
from spanflow.tasks.registry.versions import list_versions
from tests.support.data import colours, sample_articles, write_squad
from tests.support.runs import STAGES, TRAINED, api, program, ran
from tests.support.servers import until


def test_a_rerun_trains_nothing_registers_nothing_and_shows_as_cached(pipeline, prefect_api):
    first, second = pipeline(), pipeline()
    assert (ran(first), first["promoted"], first["version"], first["f1"]) == (STAGES, True, 1, 100)
    assert (ran(second), second["promoted"], second["version"], second["f1"]) == ([], False, 1, 100)
    assert len(list_versions("spanflow")) == 1

    (run,) = api(prefect_api, "flow_runs/filter", sort="START_TIME_DESC", limit=1)
    mine = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    all_cached = ["Cached"] * len(STAGES)
    until(lambda: [task["state_name"] for task in api(prefect_api, "task_runs/filter", **mine)] == all_cached, 60)
    shown = {artifact["key"] for artifact in api(prefect_api, "artifacts/filter", **mine)}
    assert shown == {"data-counts", "length-histograms", "length-caps", "scores", "decision"}


def test_a_setting_reruns_only_the_stages_that_use_it_and_the_miss_says_why(pipeline, cli, capsys):
    pipeline.seed(TRAINED)
    assert ran(pipeline({"train.learning_rate": 0.02})) == STAGES[4:]
    assert ran(pipeline({"train.checkpoint_seconds": 1, "train.device": "cpu", "model.dimensions": 3})) == []
    assert ran(cli(*pipeline.command("prepare"), "--set", "filter.question=4", "--json")) == ["filter"]
    capsys.readouterr()
    pipeline({"train.seed": 1})
    assert "the nearest cached run differs in setting seed." in capsys.readouterr().err


def test_an_edit_in_place_with_the_same_name_size_and_time_reruns_everything(pipeline):
    pipeline.seed(TRAINED)
    path = Path(pipeline.data)
    before = path.stat()
    path.write_text(path.read_text().replace("ball", "fist"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert ran(pipeline()) == STAGES


def test_fresh_processes_in_other_folders_agree_and_edited_code_reruns_only_what_calls_it(pipeline, tmp_path):
    pipeline.seed(TRAINED)
    elsewhere = tmp_path / "elsewhere"
    package = shutil.copytree(Path(spanflow.__file__).parent, elsewhere / "spanflow")
    (elsewhere / "flows").mkdir()
    for name in ("tasks.py", "flows/__init__.py"):
        (elsewhere / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    pipeline.data = shutil.copy(pipeline.data, elsewhere)

    def reran(verb):
        done = program("python", "-m", "spanflow", *pipeline.command(verb), "--json", cwd=elsewhere)
        assert done.returncode == 0, done.stderr
        return ran(json.loads(done.stdout)), done.stderr

    assert reran("train")[0] == []
    with (package / "qa_model/data/tokenization/glove.py").open("a") as module:
        module.write("EDITED = True\n")
    stages, log = reran("prepare")
    assert stages == ["tokenize"] and "code in spanflow.qa_model.data.tokenization.glove" in log


def test_a_deleted_or_cut_off_file_is_rebuilt(pipeline, home):
    pipeline.seed(TRAINED)
    (table,) = home.glob("cache/tokenize/*/passages.parquet")
    for damage in (table.unlink, lambda: os.truncate(table, 100), table.with_name("manifest.json").unlink):
        damage()
        assert ran(pipeline()) == ["tokenize"]


def test_failed_training_registers_nothing_and_leaves_earlier_stages_cached(pipeline, home):
    with pytest.raises(SpanflowError, match="not finite"):
        pipeline({"train.learning_rate": 1e37, "train.clip": None})
    assert not list_versions("spanflow") and not list(home.glob("cache/train/*"))
    assert ran(pipeline()) == STAGES[4:]


def test_a_new_test_set_is_scored_without_training_again(pipeline, tmp_path):
    pipeline(eval=colours(tmp_path / "a.json", 10, first=500))
    result = pipeline(eval=colours(tmp_path / "b.json", 20, first=600))
    assert (ran(result), result["total"], result["version"]) == (["download", "ingest", "evaluate"], 40, 1)


def test_a_preset_reruns_with_no_hub_and_after_pruning_trains_nothing(pipeline, tmp_path, cli):
    arguments = {
        "data": write_squad(tmp_path / "s.json", sample_articles()),
        "model": "tiny",
        "settings": "train.max_steps=2",
    }
    pipeline(**arguments)
    assert cli("cache", "--max-size", "0", "--json")["entries"] == []
    command = ["train", "--data", arguments["data"], "--model", "tiny", "--set", "train.max_steps=2", "--json"]
    done = program("spanflow", *command, env={"HF_HUB_OFFLINE": 1})
    assert '"train": "cached", "evaluate": "ran", "register": "cached"' in done.stdout, done.stderr
    assert spanflow.load("champion").answer("Who?", "Ada").answer == "Ada"
