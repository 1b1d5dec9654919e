"""Finding the files of a source."""

import gzip
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from spanflow.data.hub_splits import split_of
from spanflow.data.sources import source_files
from tests.support.data import colours
from tests.support.runs import program
from tests.support.servers import serving


def test_a_folder_skips_dotfiles_lock_files_and_the_workspace(tmp_path, home):
    for name in ("b.json", "sub/A.CSV", ".hidden.json", ".git/x.json", "~$book.xlsx", "notes.md", "home/cache/x.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in source_files([str(tmp_path), str(tmp_path / "b.json")])] == ["b.json", "sub/A.CSV"]
    assert [file.name for file in source_files([f"{tmp_path}/s*/*.CSV"])] == ["sub/A.CSV"]


def test_a_hub_data_set_gives_its_training_split_or_for_a_test_set_its_validation_split(tmp_path):
    files = {"README.md": b"Colours", "dataset_infos.json": b"{}"}
    for split, count in (("train", 30), ("validation", 5), ("test", 2)):
        files[f"{split}-00000-of-00001.json"] = Path(colours(tmp_path / "part.json", count, 100 * count)).read_bytes()

    def hub(_, path, headers, __):
        path = urlsplit(path).path.rstrip("/")
        if (name := path.partition("/datasets/team/colours/resolve/main/")[2]) in files:
            return 200, files[name], {"X-Repo-Commit": "a" * 40, "ETag": '"abc"'}
        listing = [{"type": "file", "path": name, "size": len(body), "oid": "b" * 40} for name, body in files.items()]
        replies = {"": {"id": "team/colours"}, "/tree/main": listing, "/paths-info/main": listing}
        known = {f"/api/datasets/team/colours{end}": reply for end, reply in replies.items()}
        return (
            (200, json.dumps(known[path]).encode()) if path in known else (404, b"", {"X-Error-Code": "RepoNotFound"})
        )

    with serving(hub) as url:
        env = {"HF_ENDPOINT": url, "HF_HOME": tmp_path / "hub"}
        done = program("spanflow", "check", "hf:team/colours", "--eval", "hf:team/colours", "--json", env=env)
        absent = program("spanflow", "check", "hf:team/absent", env=env)
    assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["questions"], json.loads(done.stdout)["split"]["test"]) == (60, 10)
    assert absent.returncode == 1 and absent.stderr.startswith("Error: ") and "team/absent" in absent.stderr


def test_the_built_in_dev_set_comes_from_a_mirror_and_matches_its_pin(real_data, cli, monkeypatch):
    with serving(lambda _, path, *__: (200, gzip.decompress((real_data / f"squad{path}.gz").read_bytes()))) as url:
        monkeypatch.setenv("SPANFLOW_MIRROR", url)
        assert cli("score", "squad-v2", real_data / "predictions/dev-v2.0.bert-single.json", "--json")["total"] == 11873


def test_a_mirror_in_a_folder_is_held_to_the_pin_too(cli, tmp_path, monkeypatch):
    colours(tmp_path / "train-v1.1.json")
    monkeypatch.setenv("SPANFLOW_MIRROR", str(tmp_path))
    assert "SHA-256 checksum" in cli("check", "squad", fails=True)


def test_an_unset_variable_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "variable NO_LABELS, which is not set" in cli("check", "env:NO_LABELS", "--out", "a.csv", fails=True)


@pytest.mark.parametrize("name", ["eval.jsonl", "data/evaluation-0.parquet", "test.csv"])
def test_a_hub_test_set_is_not_the_training_split(name):
    assert split_of(["train.jsonl", name], test=True) == [name]
