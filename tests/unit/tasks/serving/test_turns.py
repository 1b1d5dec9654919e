"""Requests that share a model: who goes first, what stops, and what the server says of itself meanwhile."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from spanflow import Reader
from spanflow.tasks.serving import admission, app, limits, turns
from tests.support.data import BUNDLES, FILLER
from tests.support.servers import until
from tests.support.serving import ASKED, Gate, running

HUGE = ASKED | {"context": " ".join(FILLER * 100)}
OTHER = ASKED | {"context": "lamp red."}


@pytest.fixture
def held(monkeypatch):
    """A server whose model is held up, and reads one window in a turn; its gate; and threads for callers."""
    monkeypatch.setattr(turns, "_TURN_SECONDS", 0)
    with running() as client, ThreadPoolExecutor(8) as callers:
        gate = Gate(client.app.follower.served.reader.model)
        try:
            yield client, gate, callers
        finally:
            gate.opened.set()


def metric(client, name, **labels):
    samples = [
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    ]
    return sum(sample.value for sample in samples if sample.name == name and sample.labels.items() >= labels.items())


@pytest.mark.parametrize("bundle", ["format-1/int8", "format-1/transformer", "format-2/ensemble", "format-4/affinity"])
def test_callers_who_share_turns_get_the_answers_that_they_would_alone(bundle):
    folder = BUNDLES.parent / bundle
    questions = [f"Which {' '.join(FILLER[:size])}?" for size in range(0, 48, 6)]
    contexts = [" ".join((FILLER * 4)[size : 4 * size + 3]) for size in range(0, 48, 6)]
    expected = Reader.load(folder).answer_many(questions, contexts)
    shared = turns.share(Reader.load(folder))
    with ThreadPoolExecutor(8) as callers:
        answers = list(callers.map(lambda *pair: turns.Job().run(lambda: shared.answer(*pair)), questions, contexts))
    assert [vars(answer) for answer in answers] == [pytest.approx(vars(answer), abs=1e-4) for answer in expected]


def test_callers_who_wait_are_read_in_one_batch(held, monkeypatch):
    client, gate, callers = held
    monkeypatch.setattr(turns, "_TURN_SECONDS", 1e6)
    responses = [callers.submit(client.ask, ASKED)]
    gate.wait_for(1)
    responses += [callers.submit(client.ask, OTHER) for _ in range(3)]
    gate.wait_for(4)
    gate.opened.set()
    assert all(response.result().is_success for response in responses)
    assert list(map(len, gate.turns)) == [1, 3]


def test_small_requests_go_before_a_huge_passage_which_still_gets_its_turns(held):
    client, gate, callers = held
    responses = [callers.submit(client.ask, HUGE)]
    gate.wait_for(1)
    responses += [callers.submit(client.ask, OTHER) for _ in range(6)]
    gate.wait_for(7)
    gate.opened.set()
    assert all(response.result().is_success for response in responses)
    small = min(gate.turns)
    assert len(gate.turns) > 20 and gate.turns[1:9].count(small) == 6
    assert gate.turns[1:7].count(small) < 6


def test_the_work_of_callers_who_hang_up_stops(held):
    client, gate, _ = held
    body = json.dumps({"inputs": [HUGE]}).encode()
    head = (
        b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    connections = [socket.create_connection((client.base_url.host, client.base_url.port)) for _ in range(6)]
    for connection in connections:
        connection.sendall(head % len(body) + body)
    gate.wait_for(6)
    assert metric(client, "spanflow_requests_in_hand", size="large") == 6
    for connection in connections:
        connection.close()
    until(lambda: metric(client, "spanflow_requests_total", status="499") == 6, every=0.01)
    gate.opened.set()
    assert client.ask(ASKED).is_success
    assert len(gate.turns) == 2


def test_a_full_queue_refuses_at_once_and_large_requests_leave_room_for_small_ones(held, monkeypatch):
    client, gate, callers = held
    monkeypatch.setattr(admission, "_PLACES", {"small": 1, "large": 1})
    responses = [callers.submit(client.ask, HUGE)]
    gate.wait_for(1)
    refused = client.ask(HUGE)
    assert refused.status_code == 503 and "limit of 1 large" in refused.text and refused.headers["Retry-After"]
    responses.append(callers.submit(client.ask, ASKED))
    gate.wait_for(2)
    assert (client.get("/ready").status_code, client.get("/ping").status_code) == (503, 200)
    gate.opened.set()
    assert all(response.result().is_success for response in responses) and client.get("/ready").is_success


def test_a_model_that_hangs_or_fails_is_not_ready_until_it_answers_again(held, monkeypatch):
    client, gate, _ = held
    with monkeypatch.context() as patch:
        patch.setattr(app, "_READY_SECONDS", 0.05)
        assert "TimeoutError" in client.get("/ready").text
    gate.error = MemoryError()
    gate.opened.set()
    assert (client.ask(ASKED).status_code, client.get("/ready").status_code) == (500, 503)
    gate.error = None
    assert client.get("/ready").is_success


@pytest.mark.parametrize(("seconds", "status"), [(60, 200), (0, 503)])
def test_a_server_that_is_stopped_answers_what_it_can_in_time(held, monkeypatch, seconds, status):
    client, gate, callers = held
    monkeypatch.setattr(limits, "DRAIN_SECONDS", seconds)
    response = callers.submit(client.ask, ASKED)
    gate.wait_for(1)
    client.server.should_exit = True
    until(lambda: client.app.admission.is_draining, every=0.01)
    if seconds:
        gate.opened.set()
    assert response.result().status_code == status


def test_the_token_guards_all_but_the_probes_and_metrics_count_what_was_answered():
    with running(token="s3cret") as client:
        for header in ("", "Bearer", "Bearer s3cre", "Basic s3cret", "Bearer s3crét".encode()):
            client.headers = {"Authorization": header}
            refused = [client.ask(ASKED), client.tell(), *map(client.get, ("/metrics", "/model", "/version"))]
            probes = [client.get(path) for path in ("/ping", "/health", "/ready")]
            assert [response.status_code for response in refused + probes] == [401] * 5 + [200] * 3
            assert not any("X-Model" in response.headers for response in refused + probes)

        client.headers["Authorization"] = "Bearer s3cret"
        score = client.ask(ASKED, {}).json()["predictions"][0]["score"]
        client.ask(ASKED, min_score=1)
        for outcome in ("answered", "empty", "error"):
            assert metric(client, "spanflow_records_total", model="int8", outcome=outcome) == 1
        assert metric(client, "spanflow_answer_score_sum") == score
        assert metric(client, "spanflow_request_seconds_count", size="small") == 2
        assert metric(client, "spanflow_model_info", model="int8") == 1


@pytest.mark.parametrize("token", ["", " \n"])
def test_it_does_not_listen_beyond_loopback_without_a_token(cli, monkeypatch, token):
    monkeypatch.setenv("SPANFLOW_SERVE_TOKEN", token)
    assert "SPANFLOW_SERVE_TOKEN" in cli("serve", "no/such/model", "--host", "127.0.0.2", fails=True)
