"""Every command by the wall clock, with the `tiny` preset and 20 steps, so that what surrounds training shows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from answering import free_port
from measurements import Figures

from spanflow.qa_model.data.check import check

_STEPS = "train.max_steps=20"
_EMPTY_FLOW = "import spanflow.tasks.workspace, prefect; prefect.flow(lambda: None, name='empty')()"


def hundred_questions(squad: Path, path: Path) -> Path:
    questions = check([(squad.name, squad)]).kept.questions[::100][:100]
    rows = [{"id": q.id, "question": q.text, "context": q.context, "answer": q.answers[0]} for q in questions]
    path.write_text(json.dumps(rows))
    return path


def time_commands(train: Path, dev: Path) -> Figures:
    seconds: Figures = {}
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"SPANFLOW_HOME": home, "PREFECT_HOME": f"{home}/prefect"}
        programs, predictions = Path(sys.executable).parent, Path(home, "predictions.json")
        questions = check([(dev.name, dev)]).kept.questions
        predictions.write_text(json.dumps({question.id: question.answers[0] for question in questions}))

        def timed(title: str, program: str, *arguments: object) -> None:
            started = time.perf_counter()
            command = [programs / program, *map(str, arguments)]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            seconds[title] = time.perf_counter() - started

        job = "--data", train, "--eval", dev, "--model", "tiny", "--set", _STEPS
        in_python = f"import spanflow; spanflow.train({str(train)!r}, {str(dev)!r}, 'tiny', settings={_STEPS!r})"
        timed("`--help`", "spanflow", "--help")
        timed("`check`", "spanflow", "check", train)
        timed("`score`", "spanflow", "score", dev, predictions)
        timed("`prepare`, in a new workspace", "spanflow", "prepare", *job)
        timed("`train`, after `prepare`", "spanflow", "train", *job)
        timed("`train`, unchanged", "spanflow", "train", *job)
        timed("`spanflow.train`, unchanged", "python", "-c", in_python)
        timed("An empty Prefect flow", "python", "-c", _EMPTY_FLOW)
        timed("`evaluate`", "spanflow", "evaluate", "1", "--data", dev)
        timed("`ask`", "spanflow", "ask", "1", "--question", "Who?", "--context", "Ada wrote it.")
        timed("`compare`", "spanflow", "compare", predictions, "1")
        timed("`versions`", "spanflow", "versions")
        timed("`promote`", "spanflow", "promote", "1")
        timed("`cache`", "spanflow", "cache")

        port = free_port()
        up = [programs / "spanflow", "up", "--prefect-port", str(port), "--mlflow-port", str(free_port())]
        stack = subprocess.Popen(up, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            environment["PREFECT_API_URL"] = api = f"http://127.0.0.1:{port}/api"
            while stack.poll() is None and not (
                Path(home, "stack.json").exists() and httpx.post(f"{api}/work_pools/gpu/workers/filter").json()
            ):
                time.sleep(1)
            time.sleep(5)  # for the workers to settle
            timed("`train`, unchanged, with the stack up", "spanflow", "train", *job)
            given = {"data": train, "eval": dev, "model": "tiny", "settings": _STEPS}
            parameters = [f"--param={name}={value}" for name, value in given.items()]
            watch = "--watch", "--watch-interval", "1"
            timed("A deployment run, unchanged", "prefect", "deployment", "run", "retrain/default", *parameters, *watch)
        finally:
            stack.terminate()
            stack.wait()
    return seconds
