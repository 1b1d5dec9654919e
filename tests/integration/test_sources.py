"""Data that a run downloads: from URLs, from S3 and from the Hugging Face hub."""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import pytest
import s3fs

from spanflow import SpanflowError
from tests.support.data import BUNDLES, colours
from tests.support.runs import api, program, ran
from tests.support.servers import free_port, serving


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


def test_a_wrong_checksum_or_a_dead_url_leaves_nothing_behind(pipeline, home, monkeypatch):
    with serving(lambda *_: (200, b'{"data": []}')) as url:
        monkeypatch.setenv("SPANFLOW_MIRROR", url)
        with pytest.raises(SpanflowError, match=r"train-v1.1.json has the SHA-256 checksum \w+, but 3527663986b8"):
            pipeline(data="squad")
    with pytest.raises(SpanflowError, match=r"Cannot download http://127.0.0.1:\d+/a.json .*refused"):
        pipeline(data=f"http://127.0.0.1:{free_port()}/a.json")
    assert not list(home.glob("cache/download/*"))


def test_a_credential_in_a_url_is_used_but_never_stored_or_shown(pipeline, prefect_api, home, capsys):
    content = Path(pipeline.data).read_bytes()

    def respond(_, path, headers, __):
        return (200, content) if path == "/a.json?token=hunter2" and "Authorization" in headers else (403, b"")

    with serving(respond) as url:
        url = url.replace("//", "//ada:hunter2@")
        pipeline(data=f"{url}/a.json?token=hunter2")
        with pytest.raises(SpanflowError, match="403") as error:
            pipeline(data=f"{url}/b.json?token=hunter2")
    newest_first = {"flow_runs": "START_TIME_DESC", "logs": "TIMESTAMP_DESC", "task_runs": "EXPECTED_START_TIME_DESC"}
    stored = [api(prefect_api, f"{kind}/filter", sort=order) for kind, order in newest_first.items()]
    assert "hunter2" not in json.dumps(stored) + str(error.value) + "".join(capsys.readouterr())
    assert not [path for path in home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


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
