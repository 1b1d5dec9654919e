"""What pruning the cache removes, and what it spares."""

import json
import os
import time

from spanflow.tasks.cache import prune
from spanflow.tasks.cache.keys import CacheKey
from spanflow.tasks.cache.local import StageOutput, cache_folder, cache_lease
from tests.support.runs import program


def fill(name, size):
    return StageOutput.get_or_build(
        CacheKey(stage="ingest", inputs={"name": name}), lambda out: {"n": (out / "file").write_bytes(bytes(size))}
    )


def test_pruning_goes_by_age_then_size_and_spares_what_is_not_its_own(home):
    old, middle, new = (fill(name, 10_000) for name in "abc")
    (old.path / "notes.txt").write_text("mine")
    for output, days in ((old, 40), (middle, 10)):
        for path in output.path.iterdir():
            os.utime(path, (time.time() - days * 86400,) * 2)
    checkpoint = cache_folder("checkpoint", "0" * 32)
    checkpoint.mkdir(parents=True)
    (checkpoint / "checkpoint.pt").touch()
    assert [entry.key for entry in prune.prune(30, None)] == [old.key.digest]
    assert [entry.key for entry in prune.prune(None, 15_000)] == [middle.key.digest]
    assert [entry.key for entry in prune.prune(0, 0)] == [new.key.digest]
    assert [path.name for path in old.path.iterdir()] == ["notes.txt"] and checkpoint.exists()
    assert [entry.stage for entry in prune.prune(0, None, checkpoints=True)] == ["checkpoint"]


def test_pruning_spares_what_a_live_run_holds():
    held = fill("held", 10)
    fill("spare", 10)
    with cache_lease():
        StageOutput.find(held.key)
        done = program("spanflow", "cache", "--older-than", 0, "--max-size", 0, "--json")
        assert len(json.loads(done.stdout)["removed"]) == 1
        assert (held.path / "file").exists()
    assert [entry.key for entry in prune.prune(0, None)] == [held.key.digest]
