"""/invocations: the forms of MLflow's protocol, errors by row, and the limits."""

import io
import json
import socket
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel, scoring_server

from spanflow import Reader
from spanflow.tasks.serving import limits
from spanflow.tasks.serving.dataframes import SIGNATURE, FrameReader
from tests.support.data import BUNDLES
from tests.support.serving import ASKED, running

MODEL = BUNDLES.with_name("format-4") / "affinity"
JSON = "application/json"
PARQUET = "application/vnd.apache.parquet"
OTHER = {"question": "Which, if any?", "context": 'lamp "red",\r\nnest 007 é.'}
MANY = {"question": "Which colour?", "contexts": ["ball dern.", "fist green gomp."]}
FRAME = pd.DataFrame([ASKED, OTHER])


@pytest.fixture(scope="module")
def client():
    with running(MODEL) as client:
        yield client


def send(client, body, content_type=JSON):
    content = json.dumps(body) if isinstance(body, dict) else body
    return client.post("/invocations", content=content, headers={"Content-Type": content_type} if content_type else {})


def from_mlflow(body, content_type=JSON):
    """What MLflow's own scoring server makes of the request, around the code that a version stores."""
    metadata = Model(signature=SIGNATURE, flavors={"python_function": {"loader_module": __name__}})
    model = PyFuncModel(metadata, FrameReader(Reader.load(MODEL)))
    content = json.dumps(body) if isinstance(body, dict) else body
    reply = scoring_server.invocations(content, content_type, model, SIGNATURE.inputs)
    return json.loads(reply.response, parse_constant=pytest.fail)["predictions"]


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ({"dataframe_records": [ASKED, OTHER | {"id": 7}, MANY]}, JSON),
        ({"dataframe_records": [ASKED, MANY], "params": {"top_k": 2, "min_score": 0}}, f"{JSON}; charset=UTF-8"),
        ({"dataframe_records": pd.DataFrame([ASKED, MANY]).to_dict("records")}, JSON),
        ({"dataframe_records": [ASKED, ASKED | {"context": None}, ASKED | {"question": None}, OTHER]}, JSON),
        ({"dataframe_split": FRAME.to_dict("split")}, JSON),
        ({"inputs": [ASKED, OTHER]}, JSON),
        ({"inputs": FRAME.to_dict("list")}, JSON),
        ({"inputs": ASKED}, JSON),
        ({"instances": [ASKED, OTHER]}, JSON),
        (FRAME.to_csv(), "text/csv"),
        (FRAME.to_csv(index=False, lineterminator="\r\n") + " \r\n", "text/csv"),
        (pd.DataFrame([ASKED, MANY]).to_parquet(), PARQUET),
    ],
    ids=lambda value: str(value)[:24],
)
def test_each_form_is_answered_as_mlflows_server_answers_it(client, body, content_type):
    def answers(predictions):
        return [
            (row["answer"], row["start"], row["passage"], row.get("error"), "answers" in row) for row in predictions
        ]

    expected = from_mlflow(body, content_type)
    assert expected[0]["answer"]
    assert answers(send(client, body, content_type).json()["predictions"]) == answers(expected)


def test_a_response_names_its_model_and_itself(client):
    first, second = client.ask(ASKED), client.ask(ASKED)
    assert first.json()["predictions"][0]["answer"] == Reader.load(MODEL).answer(**ASKED).answer
    assert first.json()["request_id"] == first.headers["X-Request-Id"] != second.headers["X-Request-Id"]
    assert first.json()["model"] == client.ask({}).headers["X-Model"] == client.get("/model").json()["model"]
    assert [client.get(path).status_code for path in ("/ping", "/health", "/ready", "/version")] == [200] * 4


def test_a_request_can_override_the_servers_minimum_score():
    with running(MODEL, min_score=1.0) as client:
        assert client.ask(ASKED).json()["predictions"][0]["answer"] == ""
        assert client.ask(ASKED, top_k=2).json()["predictions"][0]["answer"] == ""
        assert client.ask(ASKED, min_score=0).json()["predictions"][0]["answer"] != ""


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (ASKED | {"context": None}, "the passage is empty"),
        (ASKED | {"context": " "}, "the passage is empty"),
        (MANY | {"contexts": ["ball.", 3]}, "is not text"),
        (ASKED | {"question": ""}, "the question is empty"),
        (ASKED | {"context": "ball \ud83d"}, "surrogate"),
        (ASKED | {"question": "ball " * 600}, "reads at most 448"),
        (
            json.loads(Path(__file__).with_name("lists-in-a-record.request.json").read_text())["inputs"][0],
            "a record holds one question",
        ),
        ("Which colour?", "not an object"),
    ],
)
def test_a_bad_record_has_an_error_and_fails_the_request_only_if_it_is_alone(client, record, message):
    good, bad = send(client, {"inputs": [ASKED, record]}).json()["predictions"]
    assert good == client.ask(ASKED).json()["predictions"][0]
    assert bad["answer"] is None and message in bad["error"]
    alone = send(client, {"inputs": [record]})
    assert alone.status_code == 400 and message in alone.json()["message"]


def parquet_of_one_passage_many_times():
    file = io.BytesIO()
    pd.DataFrame([ASKED | {"context": "ball " * 10_000}] * 100).to_parquet(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "content_type", "status", "message"),
    [
        ({"inputs": [ASKED]}, None, 415, JSON),
        ({"inputs": [ASKED]}, f"{JSON}; charset=latin-1", 415, "UTF-8"),
        ("[" * 100_000, JSON, 400, "nested too deeply"),
        (b'{"inputs": "\xff"}', JSON, 400, "not JSON"),
        ({"question": "Who?"}, JSON, 400, "exactly one of dataframe_records"),
        ({"inputs": [ASKED], "params": {"top_k": 0}}, JSON, 400, "top_k must be from 1"),
        ({"inputs": {"question": ["a", "b"], "context": ["c"]}}, JSON, 400, "one value for each question"),
        ("question,context\nWho?,Smith, John did.", "text/csv", 400, "Row 1"),
        ('question,context\nWho?,"Smith', "text/csv", 400, "not CSV"),
        ("question;context\nWho?;Smith", "text/csv", 400, "No column is named question"),
        ("PAR1", PARQUET, 400, "not Parquet"),
        ({"inputs": [ASKED] * 5000}, JSON, 413, "1,000 records"),
        ({"inputs": [MANY | {"contexts": ["a"] * 10_001}]}, JSON, 413, "10,000 passages"),
        ({"inputs": {"question": ["Who?"] * 100, "context": "a" * 50_000}}, JSON, 413, "2,500,000 characters"),
        (parquet_of_one_passage_many_times(), PARQUET, 413, "2,500,000 characters"),
        ([b" " * 1_000_000] * 5, JSON, 413, "2,500,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_its_cause(client, body, content_type, status, message):
    response = send(client, body, content_type)
    assert response.status_code == status and message in response.json()["message"]


@pytest.mark.parametrize(("length", "status"), [(50_000_000, b"413"), (100, b"408")])
def test_a_body_that_is_too_large_or_never_comes_is_not_waited_for(client, monkeypatch, length, status):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.01)
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length)
        assert connection.recv(100).split()[1] == status


_NAMES = st.sampled_from(["question", "context", "contexts", "columns", "data", "top_k", "min_score"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | _NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(["dataframe_records", "dataframe_split", "inputs"]), _VALUES, st.none() | _VALUES)
def test_any_json_is_answered_or_refused(client, form, value, params):
    assert send(client, {form: value, "params": params}).status_code in (200, 400)
