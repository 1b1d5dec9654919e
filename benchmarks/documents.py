"""Answering from a collection: against Haystack on COVID-QA's 98 papers, and at 10,000 documents.

    python benchmarks/documents.py race --data covid-qa.json.gz --out runs/documents
    python benchmarks/documents.py scale --data covid-qa.json.gz --out runs/documents

The questions on every other paper are for tuning, and the rest are for reporting. All the papers are searched.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import httpx
import numpy as np
from answering import free_port
from measurements import Measurements, Metrics, absolute_path, markdown_table

import spanflow
from spanflow.qa_model.evaluation.metrics import squad_scores

Labelled = tuple[str, list[str]]  # a question and its answers
_WARM_UP_QUESTIONS = 5
_SERVED_QUESTIONS = 50
_PARAGRAPHS_PER_DOCUMENT = 20


def read_covid_qa(path: Path, half: str, count: int | None) -> tuple[list[str], list[Labelled]]:
    """Return every paper, and the questions of one half, or a sample of them that is the same each time."""
    papers = [article["paragraphs"][0] for article in json.loads(gzip.decompress(path.read_bytes()))["data"]]
    qas = [qa for paper in papers[half == "reporting" :: 2] for qa in paper["qas"]]
    questions = [(qa["question"], [answer["text"] for answer in qa["answers"]]) for qa in qas]
    random.Random(0).shuffle(questions)
    return [paper["context"] for paper in papers], questions[:count]


def run_spanflow(model: str, folder: Path, questions: list[Labelled]) -> Metrics:
    """With its defaults, and one question at a time, as Haystack takes them."""
    documents = spanflow.Documents(folder)
    reader = spanflow.load(f"hf:{model}")
    return _timed(lambda question: documents.answer(reader, question).answer, questions)


def run_haystack(
    model: str, papers: list[str], questions: list[Labelled], split_words: int, top_k: int, bm25: str
) -> Metrics:
    """The components are called directly, which spares them the pipeline's overhead, and in bf16 if the CPU has it."""
    os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
    import torch
    from haystack import Document
    from haystack.components.preprocessors import DocumentSplitter
    from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
    from haystack.document_stores.in_memory import InMemoryDocumentStore
    from haystack_integrations.components.readers.transformers import TransformersExtractiveReader

    from spanflow.qa_model.devices import cpu_has_bf16

    splitter = DocumentSplitter(split_by="word", split_length=split_words, split_overlap=split_words // 4)
    store = InMemoryDocumentStore(bm25_algorithm=bm25)
    store.write_documents(splitter.run([Document(content=paper) for paper in papers])["documents"])
    retriever = InMemoryBM25Retriever(store, top_k=top_k)
    reader = TransformersExtractiveReader(
        model,
        top_k=1,
        answers_per_seq=1,
        no_answer=False,  # every question has an answer
        max_seq_length=512,  # so that no chunk needs a second window
        model_kwargs={"dtype": torch.bfloat16 if cpu_has_bf16() else torch.float32},
    )
    reader.warm_up()
    # It would rank spans in bf16 too, where many tie, and lose F1 by that.
    reader.model.qa_outputs.register_forward_hook(lambda layer, inputs, logits: logits.float())

    def answer(question: str) -> str:
        answers = reader.run(question, retriever.run(question)["documents"])["answers"]
        return answers[0].data if answers else ""

    return _timed(answer, questions)


def _timed(answer: Callable[[str], str], questions: list[Labelled]) -> Metrics:
    texts = [question for question, _ in questions]
    for text in texts[:_WARM_UP_QUESTIONS]:
        answer(text)
    started, cpu_started = time.perf_counter(), time.process_time()
    predictions = [answer(text) for text in texts]
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    f1 = squad_scores(texts, [answers for _, answers in questions], predictions).f1
    return {"per_second": len(texts) / seconds, "cpu_seconds_each": cpu_seconds / len(texts), "f1": list(f1)}


def race(options: argparse.Namespace) -> None:
    papers, questions = read_covid_qa(options.data, options.half, options.questions)
    folder = _write_documents(options.out / "papers", papers)
    results = Measurements(options.out / f"{Path(options.model).name}-{options.half}-{len(questions)}")
    ours = results.measure("spanflow", run_spanflow, options.model, folder, questions)
    systems = {"spanflow": ours}
    for settings in product(options.split_words, options.top_k, options.bm25):
        name = "Haystack, {} words, top {}, {}".format(*settings)
        systems[name] = results.measure(
            name, run_haystack, options.model, papers, questions, *settings, spin_threads=True
        )

    rows = []
    for name, metrics in systems.items():
        lead = np.subtract(ours["f1"], metrics["f1"])
        margin = 1.96 * lead.std(ddof=1) / len(lead) ** 0.5
        speed = [f"{metrics['per_second']:.1f}", f"{1000 * metrics['cpu_seconds_each']:.0f}"]
        rows.append([name, f"{np.mean(metrics['f1']):.1f}", f"{lead.mean():+.1f} ± {margin:.1f}", *speed])
    print(markdown_table([f"{len(questions)} questions", "F1", "spanflow's lead", "Questions/s", "CPU ms each"], rows))


def scale(options: argparse.Namespace) -> None:
    """Each document is paragraphs of the papers, drawn at random, so the words are as common as in real text."""
    papers, questions = read_covid_qa(options.data, "reporting", _WARM_UP_QUESTIONS + _SERVED_QUESTIONS)
    paragraphs = [paragraph for paper in papers for paragraph in paper.split("\n\n")]
    results = Measurements(options.out / "scale")
    rows = []
    for count in options.documents:
        rng = random.Random(count)
        texts = ["\n\n".join(rng.choices(paragraphs, k=_PARAGRAPHS_PER_DOCUMENT)) for _ in range(count)]
        folder = _write_documents(options.out / f"documents-{count}", texts)
        cold = results.measure(f"cold-{count}", _index, folder, "cold")
        warm = results.measure(f"warm-{count}", _index, folder, "warm")
        changed = results.measure(f"changed-{count}", _index, folder, "changed")
        served = results.measure(f"served-{count}", _serve, options.model, folder, [text for text, _ in questions])
        seconds = [f"{metrics['seconds']:.1f}" for metrics in (cold, warm, changed)]
        sizes = [f"{cold['peak']:.2f}", f"{cold['disk']:.2f}", f"{served['resident']:.2f}"]
        latency = [f"{served['p50']:.0f}", f"{served['slowest']:.0f}"]
        rows.append([f"{count:,}", f"{sum(map(len, texts)) / 1e6:.0f}", *seconds, *sizes, *latency])
    header = ["Documents", "MB of text", "First run, s", "No change, s", "One change, s", "GB to index", "GB on disk"]
    print(markdown_table([*header, "GB to serve", "Served p50, ms", "Slowest, ms"], rows))


def _index(folder: Path, state: str) -> Metrics:
    home = _use_own_workspace(folder)
    if state == "cold":
        shutil.rmtree(home, ignore_errors=True)
    if state == "changed":
        (folder / "0.txt").write_text(f"It was changed at {time.time()}.")
    spanflow.Documents(folder)
    return {"disk": sum(path.stat().st_size for path in home.rglob("*")) / 1e9}


def _serve(model: str, folder: Path, questions: list[str]) -> Metrics:
    import psutil

    _use_own_workspace(folder)
    port = free_port()
    command = [sys.executable, "-m", "spanflow", "serve", f"hf:{model}", "--docs", str(folder), "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    milliseconds = []
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=9), timeout=120) as client:  # until it listens
            for question in questions:
                started = time.perf_counter()
                body = {"dataframe_records": [{"question": question}]}
                client.post(f"http://127.0.0.1:{port}/invocations", json=body).raise_for_status()
                milliseconds.append(1000 * (time.perf_counter() - started))
        resident = psutil.Process(server.pid).memory_info().rss / 1e9
    finally:
        server.terminate()
        server.wait()
    timed = milliseconds[_WARM_UP_QUESTIONS:]
    return {"p50": float(np.median(timed)), "slowest": max(timed), "resident": resident}


def _use_own_workspace(folder: Path) -> Path:
    home = folder.with_name(f"{folder.name}-home")
    os.environ["SPANFLOW_HOME"] = str(home)
    return home


def _write_documents(folder: Path, texts: list[str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(texts):
        path = folder / f"{number}.txt"
        if not path.exists():
            path.write_text(text, encoding="utf-8")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["race", "scale"])
    parser.add_argument("--data", type=absolute_path, required=True, help="COVID-QA, as gzipped JSON")
    parser.add_argument("--out", type=absolute_path, required=True, help="where results are kept, so that it resumes")
    parser.add_argument("--model", default="deepset/tinyroberta-squad2", help="a Hugging Face name or folder")
    parser.add_argument("--half", choices=["tuning", "reporting"], default="reporting")
    parser.add_argument("--questions", type=int, help="race on a sample of this many")
    parser.add_argument("--split-words", type=int, nargs="+", default=[200], help="Haystack's chunk sizes")
    parser.add_argument("--top-k", type=int, nargs="+", default=[3], help="how many chunks Haystack reads")
    parser.add_argument("--bm25", nargs="+", default=["BM25Plus"], help="Haystack's variants of BM25")
    parser.add_argument("--documents", type=int, nargs="+", default=[1000, 3000, 10_000], help="the sizes to scale to")
    options = parser.parse_args()
    os.environ["SPANFLOW_HOME"] = str(options.out / "home")
    {"race": race, "scale": scale}[options.benchmark](options)


if __name__ == "__main__":
    main()
