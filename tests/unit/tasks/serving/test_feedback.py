"""The log of requests and the labels from feedback, read as any other source is."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanflow.data.sources import local_copies
from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.feedback import VERDICT
from spanflow.tasks.serving import request_log
from tests.support.serving import ASKED, MODEL, running

TWO = {"question": "Which colour?", "contexts": ["ball red dern.", "fist green gomp, and green."]}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def client(log):
    with running(log=log) as client:
        yield client


def labels(source):
    """What training would learn from the source."""
    with local_copies([str(source)]) as files:
        result = check(files)
    assert not result.rejected and not result.repaired
    return sorted((question.context, question.accepted, question.start) for question in result.kept.questions)


def asked(client, *records, **params):
    return client.ask(*records, **params).json()["request_id"]


def test_without_a_log_no_feedback_is_taken():
    with running() as client:
        assert "--log" in client.tell(request_id=asked(client, ASKED), correct=True).json()["message"]


def test_the_log_is_private_and_is_a_source_of_questions_but_not_of_labels(client, log, cli, tmp_path):
    response = client.ask(ASKED, {}, TWO).json()
    cli("predict", MODEL, "--data", log, "--out", tmp_path / "again.jsonl")
    again = [json.loads(line) for line in (tmp_path / "again.jsonl").read_text().splitlines()]
    served = [response["predictions"][row]["answer"] for row in (0, 2)]
    assert [row["answer"] for row in again] == [row["served_answer"] for row in again] == served
    assert labels(log) == []

    client.tell(request_id=response["request_id"], row=0, answer="fist")
    assert labels(log) == labels(log / "feedback") == [(ASKED["context"], [["fist"]], 15)]
    assert not [path for path in [log, *log.rglob("*")] if path.stat().st_mode & 0o077]


def test_later_feedback_on_a_question_replaces_earlier_feedback(client, log):
    response = client.ask(ASKED).json()
    best = response["predictions"][0]
    assert client.tell(request_id=response["request_id"], correct=True).is_success
    assert labels(log) == [(ASKED["context"], [[best["answer"]]], best["start"])]
    client.tell(request_id=asked(client, ASKED), answer="GOMP")
    assert labels(log) == [(ASKED["context"], [["gomp"]], 20)]
    client.tell(**ASKED, answer=["ball", "fist"])
    assert labels(log) == [(ASKED["context"], [["ball", "fist"]], 0)]
    client.tell(request_id=response["request_id"], answer="")
    assert labels(log) == [(ASKED["context"], [], None)]


def test_feedback_is_marked_and_can_be_read_with_a_teams_own_tags(client, log):
    client.tell(request_id=asked(client, ASKED), correct=True)
    client.tell(question="Which two?", context=ASKED["context"], answer=["ball", "fist"])
    (log / "feedback" / "own.jsonl").write_text(json.dumps(ASKED | {"label": [[0, 4, "Svar"]]}))
    with local_copies([str(log / "feedback")]) as files:
        kept = check(files).kept.questions
    assert sorted(question.extras.get(VERDICT, "") for question in kept) == ["", "confirmed", "corrected"]


def test_feedback_on_several_passages_labels_the_one_that_holds_the_answer(client, log):
    request_id = asked(client, TWO)
    first, second = TWO["contexts"]
    client.tell(request_id=request_id, answer="")
    assert labels(log) == [(first, [], None), (second, [], None)]
    client.tell(request_id=request_id, answer="red")
    assert labels(log) == [(first, [["red"]], 5)]
    client.tell(request_id=request_id, answer="green", passage=1, start=21)
    assert labels(log) == [(second, [["green"]], 21)]


def test_bad_feedback_is_refused_with_its_cause_and_changes_nothing(client, log):
    about = {"request_id": asked(client, ASKED, TWO), "row": 0}
    client.tell(**about, answer="fist")
    for feedback, message in [
        (about | {"answer": "purple"}, "the answer is not in the passage"),
        (about | {"answer": "fis"}, "only as a part of a word"),
        (about | {"answer": " "}, "the answer is blank"),
        (about | {"answer": ["ball", "purple"]}, "the answer is not in the passage"),
        (about | {"answer": "ball", "passage": 1}, "no passage 1"),
        (about | {"answer": "ball", "correct": True}, "give either"),
        (about | {"correct": False}, "give either"),
        (about | {"answr": "ball"}, "answr"),
        (about | {"row": None, "answer": "ball"}, "had 2 records"),
        (about | {"row": 2, "answer": "ball"}, "no answer with this request_id"),
        ({"request_id": "\ud83d", "answer": "ball"}, "request_id"),
        ({"question": "Who?", "answer": "ball"}, "a question and a context"),
        ({"question": " ", "context": "ball", "answer": "ball"}, "the question is empty"),
    ]:
        response = client.post("/feedback", content=json.dumps(feedback), headers={"Content-Type": "application/json"})
        assert response.is_client_error and message in response.json()["message"], feedback
    assert labels(log) == [(ASKED["context"], [["fist"]], 15)]


def test_feedback_is_acknowledged_only_once_it_is_on_disk(client, log, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    client.tell(**ASKED, answer="fist")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert client.tell(**ASKED, answer="ball").status_code == 507
    assert labels(log) == [(ASKED["context"], [["fist"]], 15)]


def test_a_log_that_cannot_be_written_does_not_stop_the_answers(client, log):
    (log / "requests").rename(log / "moved")
    (log / "requests").touch()
    assert client.ask(ASKED).is_success and "spanflow_log_failures_total 1.0" in client.get("/metrics").text


def test_the_next_server_mends_torn_lines_and_takes_feedback_on_earlier_requests(client, log):
    request_id = asked(client, ASKED)
    client.tell(question=ASKED["question"], context="lamp red.", answer="red")
    for path in log.rglob("*.jsonl"):
        path.write_bytes(path.read_bytes() + '{"id": "x", "question": "Whé'.encode()[:-1])
    (log / "requests" / "served-0.jsonl").write_text('{"id')
    with running(log=log) as restarted:
        assert labels(log) == [("lamp red.", [["red"]], 5)]
        restarted.tell(request_id=request_id, answer="fist")
    assert len(labels(log)) == 2


def test_two_servers_lose_none_of_each_others_feedback(client, log):
    with running(log=log) as other, ThreadPoolExecutor(4) as callers:
        for number in range(12):
            callers.submit([client, other][number % 2].tell, question="Who?", context=f"ball {number}.", answer="ball")
    assert len(labels(log)) == 12


def test_a_full_log_drops_the_oldest_requests_and_never_feedback(log, monkeypatch):
    monkeypatch.setattr(request_log, "_FILES", 4)
    with running(log=log, log_bytes=4000) as client:
        (log / "requests" / "mine.jsonl").write_text(json.dumps(ASKED))
        first = asked(client, ASKED)
        client.tell(request_id=first, answer="fist")
        for _ in range(30):
            last = asked(client, ASKED | {"question": "Which?"})
            assert sum(path.stat().st_size for path in log.glob("requests/served-*")) <= 4000
        assert client.tell(request_id=first, answer="ball").status_code == 404
        assert client.tell(request_id=last, answer="ball").is_success
    assert len(labels(log / "feedback")) == 2 and (log / "requests" / "mine.jsonl").exists()


def test_a_question_with_no_context_is_answered_from_the_documents_and_can_be_corrected(log, tmp_path):
    text = "Lamp nest most. " * 400 + "The kettle is amber. " + "Lamp nest most. " * 400
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "kitchen.txt").write_text(text)
    (tmp_path / "docs" / "shed.txt").write_text("The spade is grey.")
    with running(log=log, docs=[str(tmp_path / "docs")]) as client:
        response = client.ask({"question": "Kettle?"}, ASKED, ASKED | {"context": ""}).json()
        found, given, empty = response["predictions"]
        assert (found["file"], text[found["start"] : found["end"]]) == ("kitchen.txt", found["answer"])
        assert "not a list" in client.ask({"question": "Kettle?", "contexts": "The kettle is red."}).text
        assert given == client.ask(ASKED).json()["predictions"][0] and empty["error"]

        [confirmed] = client.tell(request_id=response["request_id"], row=0, correct=True).json()["labels"]
        offset = text.index(confirmed["context"].partition("amber")[0] + "amber")
        assert confirmed["answers"] == [{"text": found["answer"], "answer_start": found["start"] - offset}]
        assert confirmed["document_id"] == "kitchen.txt"
        client.tell(request_id=response["request_id"], row=0, answer="amber")
    assert labels(log) == [(confirmed["context"], [["amber"]], text.index("amber") - offset)]
