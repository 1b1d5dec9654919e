"""Sources and outputs neither give away a credential, nor lose or skip anyone's labels."""

import gzip
import hashlib
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanflow.data.hub_splits import split_of
from spanflow.data.outputs import destination
from spanflow.data.sources import local_copies, source_files
from spanflow.qa_model.errors import SpanflowError, has_credentials
from tests.support.servers import serving

SECRETS = st.text("abcXYZ0189 '\"/?@:=&+%", max_size=12).map(lambda text: f"s3cret{text}t0ken")


@given(SECRETS)
def test_no_part_of_a_password_or_a_query_reaches_a_message(secret):
    addresses = [
        f"postgresql://team:{secret}@db:5432/mlflow",
        f"https://team:{secret}@files.example/labels.json",
        f"https://files.example/labels.json?signature={secret}",
    ]
    for address in addresses:
        message = str(SpanflowError(f"Cannot read {address} (it said '{address}').", address=address))
        assert has_credentials(address)
        assert "s3cret" not in message and "t0ken" not in message


@pytest.mark.parametrize(
    "address",
    ["hf://datasets/team/labels@main/train.json", "https://files.example:8443/a@b.json", "a?.json", "s3://b/c"],
)
def test_an_ordinary_address_is_left_as_it_is(address):
    assert not has_credentials(address)
    assert str(SpanflowError(f"Cannot read {address} today.", address=address)) == f"Cannot read {address} today."


def test_a_signed_url_is_in_neither_the_error_nor_the_log_of_a_caller_at_info(caplog, tmp_path):
    caplog.set_level(logging.INFO)
    with serving(lambda *_: (403, b"")) as url, pytest.raises(SpanflowError, match=r"labels\.json.*403") as raised:
        source_files([f"{url}/labels.json?signature=it's s3cret"])[0].local(str(tmp_path))
    assert "s3cret" not in str(raised.value) + caplog.text


def test_a_variable_whose_url_lacks_its_scheme_is_named_and_not_shown(monkeypatch):
    monkeypatch.setenv("LABELS", "files.example/labels.json?signature=s3cret")
    with pytest.raises(SpanflowError, match="LABELS holds neither") as raised:
        source_files(["env:LABELS"])
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(("out", "source"), [("file://{}", "{}"), ("{}", "file://{}"), ("local://{}", "{}")])
def test_an_output_cannot_replace_its_source_under_another_spelling(tmp_path, out, source):
    labels = tmp_path / "labels.csv"
    labels.write_text("labels")
    with (
        pytest.raises(SpanflowError, match="part of the source"),
        destination(out.format(labels), [source.format(labels)]),
    ):
        pass
    assert labels.read_text() == "labels"


def test_a_linked_subfolder_is_read_and_a_loop_of_links_adds_nothing(tmp_path):
    for name in ("labels/a.json", "elsewhere/b.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("[]")
    (tmp_path / "labels/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "labels/again").symlink_to(tmp_path / "labels")
    assert [file.name for file in source_files([str(tmp_path / "labels")])] == ["a.json", "more/b.json"]


def test_a_pinned_gzip_file_that_the_server_calls_gzip_encoded_keeps_its_checksum():
    content = gzip.compress(b"[]")
    with serving(lambda *_: (200, content, {"Content-Encoding": "gzip"})) as url:
        source = f"{url}/labels.json.gz#sha256={hashlib.sha256(content).hexdigest()}"
        with local_copies([source]) as [(_, path)]:
            assert path.read_bytes() == content


def test_of_several_configs_on_the_hub_only_the_default_is_read():
    books = ["books/train-00000.parquet", "books/test-00000.parquet"]
    assert split_of(books, test=False) == books[:1]
    assert split_of(["train/0.parquet", "train/1.parquet", "test/0.parquet"], test=True) == ["test/0.parquet"]
    assert split_of([*books, "default/train/0.parquet"], test=False) == ["default/train/0.parquet"]
    with pytest.raises(SpanflowError, match="several configs: books, films"):
        split_of([*books, "films/train-00000.parquet"], test=False)
