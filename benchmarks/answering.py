"""The F1, throughput and latency of a trained model, in each engine: "spanflow", "transformers" or "onnxruntime"."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
from hf_inference import BaselineReader
from measurements import Metrics

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.reader import Reader
from spanflow.tasks.serving.pyfunc import save_pyfunc

Answerer = Callable[[list[str], list[str]], list[str]]  # from questions and contexts to answers
_MAX_PASSAGE_CHARACTERS = 5000
_EXCERPT_CHARACTERS = 1000
_WARM_UP_QUESTIONS = 20
_TIMED_QUESTIONS = 400


def score(engine: str, model: Path, data: Path, sample: int | None = None) -> Metrics:
    """Return the F1 and the seconds on every question of `data`, or on a `sample` that is the same each time."""
    answer = _answerer(engine, model)
    questions = _read_questions(data)
    if sample and sample < len(questions):
        rows = random.Random(0).sample(range(len(questions)), sample)
        questions = questions.take(sorted(rows))
    answer(questions.texts[:_WARM_UP_QUESTIONS], questions.contexts[:_WARM_UP_QUESTIONS])
    started = time.perf_counter()
    answers = answer(questions.texts, questions.contexts)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "f1": squad_scores(questions.texts, questions.answers, answers).mean_f1}


def latency(engine: str, model: Path, data: Path) -> Metrics:
    """Return the p50 and p99 milliseconds of answering one question at a time."""
    return _latency_percentiles(_answerer(engine, model), data)


def served_latency(bundle: Path, data: Path) -> Metrics:
    """Like `latency`, but over HTTP, from `mlflow models serve`."""
    port = free_port()
    programs = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    retrying = httpx.HTTPTransport(retries=8)  # until the server listens
    with tempfile.TemporaryDirectory() as scratch, httpx.Client(transport=retrying, timeout=60) as client:
        save_pyfunc(bundle, Path(scratch, "model"))
        server = subprocess.Popen(
            ["mlflow", "models", "serve", "-m", "model", "--env-manager", "local", "--port", str(port)],
            cwd=scratch,
            env=environment,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

        def answer(questions: list[str], contexts: list[str]) -> list[str]:
            records = [{"question": question, "context": context} for question, context in zip(questions, contexts)]
            response = client.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": records})
            return [prediction["answer"] for prediction in response.json()["predictions"]]

        try:
            return _latency_percentiles(answer, data)
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answerer(engine: str, model: Path) -> Answerer:
    if engine == "transformers":
        return BaselineReader(model)
    if engine == "onnxruntime":
        return BaselineReader(model, int8=model.with_suffix(".onnx"))
    reader = Reader.load(model)
    return lambda questions, contexts: [answer.answer for answer in reader.answer_many(questions, contexts)]


def _read_questions(path: Path) -> QuestionSet:
    questions = check([(path.name, path)], to_score=True).kept.questions
    return QuestionSet([_with_short_context(question) for question in questions])


def _with_short_context(question: Question) -> Question:
    """Cut a context as long as a whole paper to an excerpt, with the answer at a random place in it."""
    if len(question.context) <= _MAX_PASSAGE_CHARACTERS or question.start is None:
        return question
    start = max(question.start - random.Random(question.id).randrange(_EXCERPT_CHARACTERS), 0)
    end = start + _EXCERPT_CHARACTERS + len(question.answers[0])
    return question._replace(context=question.context[start:end])


def _latency_percentiles(answer: Answerer, data: Path) -> Metrics:
    questions = random.Random(0).sample(_read_questions(data).questions, _WARM_UP_QUESTIONS + _TIMED_QUESTIONS)
    milliseconds = []
    for question in questions:
        started = time.perf_counter()
        answer([question.text], [question.context])
        milliseconds.append(1000 * (time.perf_counter() - started))
    p50, p99 = np.percentile(milliseconds[_WARM_UP_QUESTIONS:], [50, 99]).tolist()
    return {"p50": p50, "p99": p99}
