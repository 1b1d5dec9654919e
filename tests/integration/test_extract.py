"""The `extract` flow, on documents in S3."""

import io
import json

import polars as pl
import s3fs

from tests.support.data import BUNDLES
from tests.support.documents import pdf
from tests.support.runs import api, program

TWO_RUNS = """
import json, sys, s3fs
from spanflow.data.sources import SourceFile
from spanflow.flows.pipeline import extract

def run():
    fields = {"colour": "Which colour?"}
    return extract("s3://team/contracts/", fields, "s3://team/table.xlsx", sys.argv[1], min_score=0)

first = run()
s3fs.S3FileSystem().pipe("team/contracts/a.txt", b"amber")
fetched = []
fetch = SourceFile.fetch
SourceFile.fetch = lambda file, folder: fetched.append(file.name) or fetch(file, folder)
print(json.dumps([first["read"], run()["read"], fetched]))
"""


def test_a_second_run_fetches_and_reads_only_the_document_that_has_changed(s3, prefect_api):
    bucket = s3fs.S3FileSystem(key="team", secret=s3["AWS_SECRET_ACCESS_KEY"], endpoint_url=s3["AWS_ENDPOINT_URL"])
    for name, content in (("a.txt", b"green"), ("b.pdf", pdf("blue")), ("c.pdf", b"cut off")):
        bucket.pipe(f"team/contracts/{name}", content)
    done = program("python", "-c", TWO_RUNS, BUNDLES / "int8", env=s3 | {"PREFECT_API_URL": prefect_api})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [2, 1, ["a.txt"]]

    table = pl.read_excel(io.BytesIO(bucket.cat("team/table.xlsx")), engine="openpyxl")
    assert table.select("file", "colour").rows() == [("a.txt", "amber"), ("b.pdf", "blue"), ("c.pdf", None)]
    artifact, *_ = api(prefect_api, "artifacts/filter", artifacts={"key": {"any_": ["unreadable-documents"]}})
    assert "c.pdf" in artifact["data"]
