"""Scores, throughput and latency of a trained model, by each way of running it."""

import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
from hf_inference import PeerReader
from measurements import Figures

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.reader import Reader
from spanflow.tasks.serving.pyfunc import save_pyfunc

Answerer = Callable[[list[str], list[str]], list[str]]
_LONGEST_PASSAGE, _EXCERPT = 5000, 1000  # characters
_WARM_UP, _ASKED = 20, 400


def questions_in(path: Path) -> QuestionSet:
    """A whole paper is cut to an excerpt, with the answer at a random place in it."""

    def excerpt(question: Question) -> Question:
        if len(question.context) <= _LONGEST_PASSAGE or question.start is None:
            return question
        start = max(question.start - random.Random(question.id).randrange(_EXCERPT), 0)
        return question._replace(context=question.context[start : start + _EXCERPT + len(question.answers[0])])

    return QuestionSet(list(map(excerpt, check([(path.name, path)], to_score=True).kept.questions)))


def _answerer(engine: str, model: Path) -> Answerer:
    if engine != "spanflow":
        return PeerReader(model, model.with_suffix(".onnx") if engine == "onnxruntime" else None)
    reader = Reader.load(model)
    return lambda questions, contexts: [each.answer for each in reader.answer_many(questions, contexts)]


def score(engine: str, model: Path, data: Path, sample: int | None = None) -> Figures:
    """On every question, or on a `sample` that is the same each time."""
    answer, questions = _answerer(engine, model), questions_in(data)
    if sample and sample < len(questions):
        questions = questions.take(sorted(random.Random(0).sample(range(len(questions)), sample)))
    answer(questions.texts[:_WARM_UP], questions.contexts[:_WARM_UP])
    started = time.perf_counter()
    answers = answer(questions.texts, questions.contexts)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "f1": squad_scores(questions.texts, questions.answers, answers).mean_f1}


def _percentiles(answer: Answerer, data: Path) -> Figures:
    times = []
    for question in random.Random(0).sample(questions_in(data).questions, _WARM_UP + _ASKED):
        started = time.perf_counter()
        answer([question.text], [question.context])
        times.append(1000 * (time.perf_counter() - started))
    return {f"p{at}": float(np.percentile(times[_WARM_UP:], at)) for at in (50, 99)}


def latency(engine: str, model: Path, data: Path) -> Figures:
    return _percentiles(_answerer(engine, model), data)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def served_latency(bundle: Path, data: Path) -> Figures:
    """Over HTTP, from `mlflow models serve`."""
    programs, port = Path(sys.executable).parent, free_port()
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    retrying = httpx.HTTPTransport(retries=8)  # until the server listens
    with tempfile.TemporaryDirectory() as scratch, httpx.Client(transport=retrying, timeout=60) as client:
        save_pyfunc(bundle, Path(scratch, "model"))
        command = ["mlflow", "models", "serve", "-m", "model", "--env-manager", "local", "--port", str(port)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen(command, cwd=scratch, env=environment, start_new_session=True, **quiet)

        def ask(questions: list[str], contexts: list[str]) -> list[str]:
            records = [{"question": question, "context": context} for question, context in zip(questions, contexts)]
            response = client.post(f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": records})
            return [each["answer"] for each in response.json()["predictions"]]

        try:
            return _percentiles(ask, data)
        finally:
            os.killpg(server.pid, 15)
