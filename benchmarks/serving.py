"""`spanflow serve` against the same model behind transformers and `mlflow models serve`, and under large requests.

    python benchmarks/serving.py MODEL --data dev-v1.1.json.gz --out FOLDER

Each client sends one question at a time, on a connection that it keeps. The peer is run in each way that may suit the
machine: one worker with all the cores or a worker for each core, and in fp32 or, if the CPU has it, bf16.
"""

import argparse
import http.client
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import psutil
from answering import free_port
from measurements import Measurements, Metrics, absolute_path, markdown_table

from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.questions import Question, QuestionSet
from spanflow.qa_model.devices import cpu_has_bf16
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.tasks.registry.model_ref import ModelRef
from spanflow.tasks.serving import limits

CLIENTS = 8
LARGE_CLIENTS = 6
_WARM_UP_SECONDS = 2
_PATIENCE_SECONDS = 3  # after which a large request's client hangs up and sends it again, so tokenizing never ends
_HERE = Path(__file__).parent


def throughput(command: list[str], variables: dict[str, str], data: Path, seconds: float) -> Metrics:
    with _running(command, variables) as (port, _):
        questions = _shuffled_questions(data)
        _ask(port, questions[::-1], CLIENTS, min(seconds, _WARM_UP_SECONDS))
        return _ask(port, questions, CLIENTS, seconds)


def beside_large_requests(command: list[str], data: Path, seconds: float) -> Metrics:
    """One client's latency while others send the largest requests allowed: one huge passage, or the most records.

    Half of those others wait for their answers, and half keep hanging up and trying again.
    """
    questions = _shuffled_questions(data)
    text = " ".join(dict.fromkeys(question.context for question in questions)).encode("ascii", "ignore").decode()
    text = (text * (1 + limits.BODY_BYTES // len(text))).replace('"', "'").replace("\n", " ").replace("\\", "/")
    bodies = []
    for records in (1, limits.RECORDS):
        length = limits.BODY_BYTES // records - 300
        passages = [text[row * length : (row + 1) * length] for row in range(records)]
        bodies.append(_body([(question.text, passage) for question, passage in zip(cycle(questions), passages)]))
    statuses = []
    stop = threading.Event()

    def send_large(port: int, body: bytes, patience: float | None) -> None:
        while not stop.is_set():
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=patience)
            with suppress(OSError):
                statuses.append(_post(connection, body).status)
            connection.close()

    with ThreadPoolExecutor(LARGE_CLIENTS) as pool, _running(command, {}) as (port, server):
        try:
            for client in range(LARGE_CLIENTS):
                patience = _PATIENCE_SECONDS if client < LARGE_CLIENTS // 2 else None
                pool.submit(send_large, port, bodies[client % 2], patience)
            metrics = _ask(port, questions, 1, seconds)
            assert set(statuses) <= {200}, statuses
            return metrics | {"large_answered": len(statuses), "server_gigabytes": server.memory_info().rss / 1e9}
        finally:
            stop.set()


def _ask(port: int, questions: list[Question], clients: int, seconds: float) -> Metrics:
    waiting = cycle(questions)
    started = time.perf_counter()

    def client(_: int) -> list[tuple[Question, str, float]]:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        results = []
        while (sent := time.perf_counter()) < started + seconds:
            question = next(waiting)
            [prediction] = json.load(_post(connection, _body([(question.text, question.context)])))["predictions"]
            results.append((question, prediction["answer"], time.perf_counter() - sent))
        return results

    with ThreadPoolExecutor(clients) as pool:
        asked, answers, latencies = zip(*(row for rows in pool.map(client, range(clients)) for row in rows))
    per_second = len(asked) / (time.perf_counter() - started)
    labelled = QuestionSet(list(asked))
    p50, p99 = (1000 * np.percentile(latencies, [50, 99])).tolist()
    f1 = squad_scores(labelled.texts, labelled.answers, answers).mean_f1
    return {"requests": len(asked), "per_second": per_second, "p50": p50, "p99": p99, "f1": f1}


def _body(pairs: list[tuple[str, str]]) -> bytes:
    records = [{"question": question, "context": context} for question, context in pairs]
    return json.dumps({"dataframe_records": records}).encode()


def _post(connection: http.client.HTTPConnection, body: bytes) -> http.client.HTTPResponse:
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    return connection.getresponse()


def _shuffled_questions(data: Path) -> list[Question]:
    questions = check([(data.name, data)], to_score=True).kept.questions
    return random.Random(0).sample(questions, len(questions))


@contextmanager
def _running(command: list[str], variables: dict[str, str]) -> Iterator[tuple[int, psutil.Process]]:
    """Start a server, and yield its port and its process once each of its workers has loaded and gone idle."""
    port = free_port()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(_HERE)} | variables
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([*command, "--port", str(port)], env=environment, start_new_session=True, **quiet)
    try:
        used = -1.0
        while not _answers_ping(port) or _cpu_seconds(server) > used + 0.1:
            assert server.poll() is None, f"{command} has stopped"
            used = _cpu_seconds(server)
            time.sleep(0.5)
        yield port, server
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def _answers_ping(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=1)
    with suppress(OSError):
        connection.request("GET", "/ping")
        return connection.getresponse().status == 200
    return False


def _cpu_seconds(server: psutil.Process) -> float:
    return sum(process.cpu_times().user for process in [server, *server.children(recursive=True)])


def _peers(bundle: Path, out: Path) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """The name, the command and the environment of each way to run the peer."""
    folder = out / "peer"
    if not folder.exists():
        os.environ.update(PEER_MODEL=str(bundle), PEER_DTYPE="fp32")  # saving the model also loads it
        mlflow.pyfunc.save_model(str(folder), python_model=str(_HERE / "serving_peer.py"), pip_requirements=[])
    cores = thread_count()
    for dtype in ["fp32", "bf16"] if cpu_has_bf16() else ["fp32"]:
        for workers in sorted({1, cores}):
            command = ["mlflow", "models", "serve", "-m", str(folder), "--env-manager=local", f"--workers={workers}"]
            variables = {"PEER_MODEL": str(bundle), "PEER_DTYPE": dtype, "OMP_NUM_THREADS": str(cores // workers)}
            yield f"transformers in {dtype}, workers={workers}", command, variables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a bundle's folder, or hf:NAME")
    parser.add_argument("--data", type=absolute_path, required=True, help="labelled questions on short passages")
    parser.add_argument("--out", type=absolute_path, required=True, help="a folder for this model's measurements")
    parser.add_argument("--seconds", type=float, default=15, help="for each server; large requests get four times that")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    measure = Measurements(arguments.out).measure
    data, seconds = arguments.data, arguments.seconds

    serve = ["spanflow", "serve", arguments.model]
    ours = measure("spanflow", throughput, serve, {}, data, seconds)
    results = {"spanflow serve": ours}
    if not arguments.no_peer:
        with ModelRef.resolve(arguments.model).bundle() as bundle:
            for name, command, variables in _peers(bundle, arguments.out):
                results[name] = measure(name, throughput, command, variables, data, seconds, spin_threads=True)
    header = [f"{CLIENTS} clients", "Requests a second", "spanflow's speed-up", "p50, ms", "p99, ms", "F1 of those"]
    rows = []
    for name, result in results.items():
        speed_up = ours["per_second"] / result["per_second"]
        figures = "{per_second:.1f} {0:.2f} {p50:.0f} {p99:.0f} {f1:.1f}".format(speed_up, **result)
        rows.append([name, *figures.split()])
    print(markdown_table(header, rows))

    small = measure("beside-large", beside_large_requests, serve, data, 4 * seconds)
    print(
        f"\nBeside {LARGE_CLIENTS} clients that send {limits.BODY_BYTES:,} bytes, {small['requests']} small requests "
        f"took {small['p50']:.0f} ms (p50) and {small['p99']:.0f} ms (p99). {small['large_answered']} large requests "
        f"were answered meanwhile, and the server ended with {small['server_gigabytes']:.1f} GB."
    )


if __name__ == "__main__":
    main()
