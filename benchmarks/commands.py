"""The wall-clock time of every command. Training is 20 steps of `tiny`, so that the overhead around it shows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from answering import free_port
from measurements import Metrics

from spanflow.qa_model.data.check import check
from spanflow.qa_model.data.questions import Question, QuestionSet

_PROGRAMS = Path(sys.executable).parent
_SETTINGS = "train.max_steps=20"
_EMPTY_FLOW = "import spanflow.workspace, prefect; prefect.flow(lambda: None, name='empty')()"


def write_hundred_questions(squad: Path, path: Path) -> Path:
    rows = []
    for question in check([(squad.name, squad)]).kept.questions[::100][:100]:
        row = {"id": question.id, "question": question.text, "context": question.context, "answer": question.answers[0]}
        rows.append(row)
    path.write_text(json.dumps(rows))
    return path


def _write_unlabelled(folder: Path, questions: list[Question]) -> tuple[Path, Path, Path]:
    """Write a document for each passage, a file of two fields, and questions that no model has a label for."""
    documents = folder / "documents"
    documents.mkdir(parents=True)
    for number, passage in enumerate(QuestionSet(questions).distinct_passages()):
        (documents / f"{number}.txt").write_text(passage, encoding="utf-8")
    fields = folder / "fields.yaml"
    fields.write_text("who: Who is it about?\nwhen: When did it happen?\n")
    unlabelled = folder / "unlabelled.json"
    rows = [{"question": f"So {question.text}", "context": question.context} for question in questions]
    unlabelled.write_text(json.dumps(rows))
    return documents, fields, unlabelled


def time_commands(train: Path, dev: Path) -> Metrics:
    """Run the commands in turn in a new workspace, and return the seconds of each by its title."""
    seconds: Metrics = {}
    with tempfile.TemporaryDirectory() as scratch:
        home = f"{scratch}/workspace"
        Path(home).mkdir()
        environment = os.environ | {"SPANFLOW_HOME": home, "PREFECT_HOME": f"{home}/prefect"}
        predictions = Path(home, "predictions.json")
        questions = check([(dev.name, dev)]).kept.questions
        predictions.write_text(json.dumps({question.id: question.answers[0] for question in questions}))

        def timed(title: str, program: str, *arguments: object) -> None:
            started = time.perf_counter()
            command = [_PROGRAMS / program, *map(str, arguments)]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            seconds[title] = time.perf_counter() - started

        options = ["--data", train, "--eval", dev, "--model", "tiny", "--set", _SETTINGS]
        in_python = f"import spanflow; spanflow.train({str(train)!r}, {str(dev)!r}, 'tiny', settings={_SETTINGS!r})"
        timed("`--help`", "spanflow", "--help")
        timed("`check`", "spanflow", "check", train)
        timed("`score`", "spanflow", "score", dev, predictions)
        timed("`prepare`, in a new workspace", "spanflow", "prepare", *options)
        timed("`train`, after `prepare`", "spanflow", "train", *options)
        timed("`train`, unchanged", "spanflow", "train", *options)
        timed("`spanflow.train`, unchanged", "python", "-c", in_python)
        timed("An empty Prefect flow", "python", "-c", _EMPTY_FLOW)
        timed("`evaluate`", "spanflow", "evaluate", "1", "--data", dev)
        timed("`ask`", "spanflow", "ask", "1", "--question", "Who?", "--context", "Ada wrote it.")
        timed("`compare`", "spanflow", "compare", predictions, "1")
        documents, fields, unlabelled = _write_unlabelled(Path(scratch, "inputs"), questions)
        for state in ("first run", "unchanged"):
            timed(f"`ask --docs`, {state}", "spanflow", "ask", "1", "--question", "Who won?", "--docs", documents)
            table = ["--fields", fields, "--out", f"{scratch}/table.xlsx"]
            timed(f"`extract`, {state}", "spanflow", "extract", "1", "--docs", documents, *table)
        sheet = ["--count", "20", "--out", f"{scratch}/next.xlsx"]
        timed("`suggest`", "spanflow", "suggest", "1", "--data", unlabelled, *sheet)
        timed("`compare`, with no labels", "spanflow", "compare", "1", "champion", "--data", unlabelled)
        timed("`versions`", "spanflow", "versions")
        timed("`promote`", "spanflow", "promote", "1")
        timed("`cache`", "spanflow", "cache")

        with _running_stack(Path(home), environment) as api_url:
            environment["PREFECT_API_URL"] = api_url
            timed("`train`, unchanged, with the stack up", "spanflow", "train", *options)
            parameters = {"data": train, "eval": dev, "model": "tiny", "settings": _SETTINGS}
            run_options = [f"--param={name}={value}" for name, value in parameters.items()]
            run_options += ["--watch", "--watch-interval", "1"]
            timed("A deployment run, unchanged", "prefect", "deployment", "run", "retrain/default", *run_options)
    return seconds


@contextmanager
def _running_stack(home: Path, environment: dict[str, str]) -> Iterator[str]:
    """Run `spanflow up`, and yield the URL of its Prefect API once its workers are ready."""
    port = free_port()
    api_url = f"http://127.0.0.1:{port}/api"
    command = [_PROGRAMS / "spanflow", "up", "--prefect-port", str(port), "--mlflow-port", str(free_port())]
    stack = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def has_gpu_worker() -> bool:
        if not (home / "stack.json").exists():
            return False
        return bool(httpx.post(f"{api_url}/work_pools/gpu/workers/filter").json())

    try:
        while stack.poll() is None and not has_gpu_worker():
            time.sleep(1)
        time.sleep(5)  # for the workers to settle
        yield api_url
    finally:
        stack.terminate()
        stack.wait()
