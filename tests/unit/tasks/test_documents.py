"""`Documents`: which files it reads, and what the cache saves it from reading again."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanflow import Documents, SpanflowError
from spanflow.data import sources
from spanflow.qa_model.documents import formats, index
from spanflow.tasks.cache.prune import entries, prune
from tests.support.documents import CapitalsReader, pdf
from tests.support.runs import program


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "docs"
    (folder / "old").mkdir(parents=True)
    (folder / "ferry.txt").write_text("The ferry is run by ADA.")
    (folder / "old/bridge.PDF").write_bytes(pdf("Cover", "The bridge is run by BOB."))
    return folder


@pytest.fixture
def work(monkeypatch):
    """The suffix of each file that is parsed, and the name of each that is indexed."""
    done = []
    read, entries_of = formats.read_document, index._entries
    monkeypatch.setattr(formats, "read_document", lambda content, suffix: done.append(suffix) or read(content, suffix))
    monkeypatch.setattr(index, "_entries", lambda key, file, text: done.append(file) or entries_of(key, file, text))
    return done


def ask(documents, question):
    answer = documents.answer(CapitalsReader(), question)
    return answer.answer, answer.file


def test_only_what_has_changed_costs_work_and_what_is_deleted_is_gone(folder, work, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLED_SECONDS", 0)
    documents = Documents(folder)
    assert ask(documents, "Bridge?") == ("BOB", "old/bridge.PDF")
    work.clear()
    assert not documents.refresh()
    assert len(Documents(folder)) == 2
    assert work == []

    before = (folder / "ferry.txt").stat()
    (folder / "ferry.txt").write_text("The ferry is run by EVE.")
    os.utime(folder / "ferry.txt", ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` leaves it
    assert documents.refresh()
    assert ask(documents, "Ferry?") == ("EVE", "ferry.txt")
    assert work == [".txt", "ferry.txt"]

    work.clear()
    (folder / "old/bridge.PDF").rename(folder / "moved.pdf")
    (folder / "ferry.txt").unlink()
    documents.refresh()
    assert (ask(documents, "Bridge?"), ask(documents, "Ferry?")) == (("BOB", "moved.pdf"), ("", None))
    assert work == ["moved.pdf"]

    (folder / "ferry.txt").write_text("The ferry is run by EVE.")
    assert ask(Documents(folder), "Ferry?") == ("EVE", "ferry.txt")


def test_files_that_cannot_be_read_are_named_and_the_rest_are_read(folder, caplog):
    (folder / "cut.pdf").write_bytes(b"%PDF-1.4")
    (folder / "minutes.doc").write_bytes(b"old")
    for name in ("logo.png", "~$ferry.docx", ".hidden.txt"):
        (folder / name).write_bytes(b"not a document")
    documents = Documents(folder)
    assert (len(documents), list(documents.unreadable)) == (2, ["cut.pdf", "minutes.doc"])
    assert "Cannot read cut.pdf: it is damaged" in caplog.text
    with pytest.raises(SpanflowError, match=r"Cannot read cut\.pdf: it is damaged"):
        Documents(folder / "cut.pdf")


def test_files_with_the_same_name_or_an_odd_one_are_all_kept(folder, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "ferry.txt").write_text("The tram is run by EVE.")
    (other / os.fsdecode(b"caf\xe9.txt")).write_text("The cafe is run by JO.")
    documents = Documents([folder, other])
    assert ask(documents, "Tram?") == ("EVE", str(other / "ferry.txt"))
    assert ask(documents, "Cafe?") == ("JO", "caf\\xe9.txt")
    assert documents.text(str(folder / "ferry.txt")) == "The ferry is run by ADA."


@pytest.mark.parametrize("pattern", ["read/*/*.sqlite", "index/*/meta.json", "index/*/*.idx"])
def test_a_damaged_cache_is_made_again(folder, home, pattern):
    Documents(folder)
    [path] = (home / "cache").glob(pattern)
    path.write_bytes(b"damaged" * 100)
    assert ask(Documents(folder), "Ferry?") == ("ADA", "ferry.txt")


def test_pruning_removes_the_texts_and_the_index_and_an_open_collection_still_answers(folder):
    documents = Documents(folder)
    assert {entry.stage for entry in entries()} == {"read", "index"}
    prune(older_than_days=0, max_bytes=None)
    assert entries() == []
    assert ask(documents, "Ferry?") == ("ADA", "ferry.txt")
    assert not documents.refresh()


def test_runs_at_the_same_time_do_the_work_once(folder, work):
    with ThreadPoolExecutor(4) as pool:
        collections = list(pool.map(Documents, [folder] * 4))
    assert {ask(documents, "Ferry?") for documents in collections} == {("ADA", "ferry.txt")}
    assert len(work) == 4


def test_a_run_that_is_killed_while_it_indexes_keeps_what_it_had_done(folder, work):
    script = f"""
import os, spanflow
from spanflow.qa_model.documents import index
index._CHUNKS_PER_COMMIT = 1
entries = index._entries
index._entries = lambda key, file, text: os.kill(os.getpid(), 9) if "bridge" in file else entries(key, file, text)
spanflow.Documents({str(folder)!r})
"""
    assert program("python", "-c", script).returncode == -signal.SIGKILL
    documents = Documents(folder)
    assert (ask(documents, "Ferry?")[0], ask(documents, "Bridge?")[0]) == ("ADA", "BOB")
    assert work == ["old/bridge.PDF"]
