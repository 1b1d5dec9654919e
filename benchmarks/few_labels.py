"""A few hundred labels: spanflow's defaults against the untouched start, and against a tuned `Trainer`.

    OMP_NUM_THREADS=1 python benchmarks/few_labels.py DATA OUT [--runs 200-0 200-1 50-0 800-0]

DATA is a folder with the files that domains.py names. A run is LABELS-SEED. The table is printed again after each, and
a benchmark that is stopped goes on from what is in OUT.

Times are CPU seconds, from reading the labels to the saved model, so a shared machine does not change them much. Both
sides train in bf16 if the CPU has it, and all three models are then scored in it.
"""

import argparse
import shutil
import time
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean

import domains
import hf_fine_tuning
import torch
from measurements import Measurements, Metrics, absolute_path, markdown_table
from prepared_data import Job, ingest_files, job_in, tokenize_and_filter

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.hf_import import import_hf_reader
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.starts import STANDARD
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.train import train_model

_TEST_QUESTIONS = 300


def import_start(out: Path) -> Metrics:
    out.mkdir(exist_ok=True)
    import_hf_reader(STANDARD.english, out)
    return {}


def untouched(start: Path, test: QuestionSet) -> Metrics:
    """The start, as `spanflow evaluate hf:NAME` reads with it."""
    return {"f1": _f1(Reader.from_hugging_face(str(start), "cpu", abstain=test.has_unanswerable), test)}


def ours(start: Path, labels: QuestionSet, test: QuestionSet, job: Job) -> Metrics:
    """The stages of `spanflow train --data LABELS --eval TEST`, which keeps a tenth of the labels to validate on."""
    folder = job.ingested.parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    domains.write_squad(labels, folder / "labels.json")
    domains.write_squad(test, folder / "test.json")

    started = time.process_time()
    ingest_files(job, folder / "labels.json", folder / "test.json")
    tokenize_and_filter(job, init_from=start)
    checkpoint = Checkpoint(folder / "checkpoint.pt")
    result = train_model(job, job.settings, folder, device=torch.device("cpu"), checkpoint=checkpoint, init_from=start)
    cpu_seconds = time.process_time() - started

    f1 = _f1(Reader.load(folder / "bundle", "cpu"), test)
    shutil.rmtree(folder)
    return {"f1": f1, "cpu_seconds": cpu_seconds, **asdict(result)}


def _f1(reader: Reader, test: QuestionSet) -> float:
    assert isinstance(reader.model, SpanModel)
    with reader.model.quick_on_cpu(wanted=True):
        answers = reader.answer_many(test.texts, test.contexts)
    return squad_scores(test.texts, test.answers, [answer.answer for answer in answers]).mean_f1


def measure(arguments: argparse.Namespace, domain: str, count: int, seed: int) -> list[float]:
    """Return the F1 of the start, of the `Trainer` and of spanflow, and the CPU seconds of those two."""
    measurements = Measurements(arguments.out)
    start = arguments.out / "start"
    measurements.measure("start", import_start, start)
    labels = domains.sample(arguments.data, domain, "labels", count, seed)
    test = domains.sample(arguments.data, domain, arguments.part, _TEST_QUESTIONS)
    name = f"{domain}-{arguments.part}-{count}-{seed}"

    job = replace(job_in(arguments.out / name, overrides={"train.seed": seed}), revision=None)
    config = hf_fine_tuning.FineTuningConfig(learning_rate=arguments.rate, epochs=arguments.epochs, seed=seed)
    before = measurements.measure(f"{domain}-{arguments.part}.start", untouched, start, test)
    after = measurements.measure(f"{name}.spanflow", ours, start, labels, test, job)
    peer_name = f"{name}.trainer-{config.learning_rate:g}-{config.epochs}"
    peer = measurements.measure(peer_name, hf_fine_tuning.fine_tune_and_score, start, labels, test, config)
    return [before["f1"], peer["f1"], after["f1"], peer["cpu_seconds"], after["cpu_seconds"]]


def results_table(results: dict[int, dict[str, list[list[float]]]]) -> str:
    """A row for each number of labels and domain, with the mean over its seeds, and then one for all the domains."""
    rows = []
    for count, by_domain in sorted(results.items()):
        means = {domain: [fmean(column) for column in zip(*runs)] for domain, runs in by_domain.items()}
        means["Mean"] = [fmean(column) for column in zip(*means.values())]
        for domain, figures in means.items():
            seeds = str(len(by_domain[domain])) if domain in by_domain else ""
            rows.append([domain, str(count), seeds, *(f"{figure:.1f}" for figure in figures)])
    header = [
        "",
        "Labels",
        "Seeds",
        "F1, start",
        "F1, `Trainer`",
        "F1, spanflow",
        "CPU s, `Trainer`",
        "CPU s, spanflow",
    ]
    return markdown_table(header, rows)


def main() -> None:
    defaults = hf_fine_tuning.FineTuningConfig()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=absolute_path)
    parser.add_argument("out", type=absolute_path)
    parser.add_argument("--runs", nargs="+", default=["200-0", "200-1", "50-0", "800-0"])
    parser.add_argument("--domains", nargs="+", choices=domains.FILES, default=list(domains.FILES))
    parser.add_argument("--part", choices=["tuning", "test"], default="test", help="Which questions to score on.")
    parser.add_argument("--rate", type=float, default=defaults.learning_rate, help="The Trainer's learning rate.")
    parser.add_argument("--epochs", type=int, default=defaults.epochs, help="The Trainer's epochs.")
    arguments = parser.parse_args()

    results: dict[int, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for run in arguments.runs:
        count, seed = map(int, run.split("-"))
        for domain in arguments.domains:
            results[count][domain].append(measure(arguments, domain, count, seed))
        print(results_table(results), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
