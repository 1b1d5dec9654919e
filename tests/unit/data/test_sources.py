import hashlib
import io
import json
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import s3fs

from spanflow import SpanflowError
from spanflow.data.sources import source_files, split_of
from tests.support.data import BUNDLES, colours
from tests.support.runs import api, program, ran
from tests.support.servers import free_port, serving


def test_a_folder_skips_dotfiles_lock_files_and_the_workspace(tmp_path, home):
    for name in ("b.json", "sub/A.CSV", ".hidden.json", ".git/x.json", "~$book.xlsx", "notes.md", "home/cache/x.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in source_files([str(tmp_path), str(tmp_path / "b.json")])] == ["b.json", "sub/A.CSV"]
    assert [file.name for file in source_files([f"{tmp_path}/s*/*.CSV"])] == ["sub/A.CSV"]


def test_a_url_is_retried_and_looked_at_again_but_a_pinned_one_is_fetched_once(pipeline, cli, tmp_path):
    requests = []

    def respond(*_):
        requests.append(1)
        return (503, b"") if len(requests) == 1 else (200, Path(pipeline_file).read_bytes())

    pipeline_file = pipeline.data
    with serving(respond) as url:
        pipeline.data = f"{url}/labels.json"
        assert [len(ran(cli(*pipeline.command("prepare"), "--json"))) for _ in range(2)] == [4, 0]
        colours(Path(pipeline_file), 120)
        assert len(ran(cli(*pipeline.command("prepare"), "--json"))) == 4
    pipeline.data += f"#sha256={hashlib.sha256(Path(pipeline_file).read_bytes()).hexdigest()}"
    assert ran(cli(*pipeline.command("prepare"), "--json")) == [] and len(requests) == 4


def test_an_s3_file_prefix_or_glob_is_a_source(s3, tmp_path):
    bucket = s3fs.S3FileSystem(key="team", secret=s3["AWS_SECRET_ACCESS_KEY"], endpoint_url=s3["AWS_ENDPOINT_URL"])
    for name, first in (("a.json", 0), ("b.json", 10), (".hidden.json", 20)):
        bucket.put_file(colours(tmp_path / name, 10, first), f"team/labels/{name}")
    for source, questions in (("labels/a.json", 20), ("labels/", 40), ("labels/b*", 20)):
        done = program("spanflow", "check", f"s3://team/{source}", "--json", env=s3)
        assert json.loads(done.stdout)["questions"] == questions
    to_s3 = "predict", BUNDLES / "int8", "--data", "s3://team/labels/", "--out", "s3://team/answers/all.json"
    assert program("spanflow", *to_s3, env=s3).returncode == 0
    assert len(json.loads(bucket.cat("team/answers/all.json"))) == 40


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


def test_a_wrong_checksum_or_a_dead_url_leaves_nothing_behind(pipeline, home, monkeypatch):
    with serving(lambda *_: (200, b'{"data": []}')) as url:
        monkeypatch.setenv("SPANFLOW_MIRROR", url)
        with pytest.raises(SpanflowError, match=r"train-v1.1.json has the SHA-256 checksum \w+, but 3527663986b8"):
            pipeline(data="squad")
    with pytest.raises(SpanflowError, match=r"Cannot download http://127.0.0.1:\d+/a.json .*refused"):
        pipeline(data=f"http://127.0.0.1:{free_port()}/a.json")
    assert not list(home.glob("cache/download/*"))


def test_the_built_in_dev_set_comes_from_a_mirror_and_matches_its_pin(real_data, cli, monkeypatch):
    import gzip

    with serving(lambda _, path, *__: (200, gzip.decompress((real_data / f"squad{path}.gz").read_bytes()))) as url:
        monkeypatch.setenv("SPANFLOW_MIRROR", url)
        assert cli("score", "squad-v2", real_data / "predictions/dev-v2.0.bert-single.json", "--json")["total"] == 11873


def test_a_credential_in_a_url_is_used_but_never_stored_or_shown(pipeline, prefect_api, home, capsys):
    content = Path(pipeline.data).read_bytes()

    def respond(_, path, headers, __):
        return (200, content) if path == "/a.json?token=hunter2" and "Authorization" in headers else (403, b"")

    with serving(respond) as url:
        url = url.replace("//", "//ada:hunter2@")
        pipeline(data=f"{url}/a.json?token=hunter2")
        with pytest.raises(SpanflowError, match="403") as error:
            pipeline(data=f"{url}/b.json?token=hunter2")
    stored = [api(prefect_api, f"{kind}/filter", sort=order) for kind, order in ORDERS.items()]
    assert "hunter2" not in json.dumps(stored) + str(error.value) + "".join(capsys.readouterr())
    assert not [path for path in home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


ORDERS = {"flow_runs": "START_TIME_DESC", "logs": "TIMESTAMP_DESC", "task_runs": "EXPECTED_START_TIME_DESC"}


def test_glove_comes_from_the_hub_and_a_dead_hub_is_one_message(pipeline, vectors, tmp_path):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as glove:
        glove.write(vectors, "glove.6B.100d.txt")

    def hub(_, path, *__):
        found = path == "/stanfordnlp/glove/resolve/main/glove.6B.zip"
        return (200, archive.getvalue(), {"X-Repo-Commit": "a" * 40, "ETag": '"abc"'}) if found else (404, b"")

    with serving(hub) as url:
        env = {"HF_ENDPOINT": url, "HF_HOME": tmp_path / "hub", "HF_HUB_CACHE": tmp_path / "hub"}
        done = program("spanflow", "prepare", "--data", pipeline.data, "--model", "bilinear", "--json", env=env)
    assert ran(json.loads(done.stdout))[-1] == "filter", done.stderr
    done = program("spanflow", "ask", "hf:some/reader", "--question", "Who?", "--context", "Ada.", env=env)
    assert done.returncode == 1 and done.stderr.startswith("Error: Cannot load some/reader"), done.stderr
    assert done.stderr.count("\n") == 1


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
