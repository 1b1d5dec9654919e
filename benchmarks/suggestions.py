"""Whether 200 labels that `spanflow suggest` chose are worth 400 drawn at random.

    OMP_NUM_THREADS=1 python benchmarks/suggestions.py DATA START OUT [--seeds 2] [--labels 200]

DATA is a folder with the files that domains.py names, and START is the bundle of a trained reader. The table is printed
again after each seed, and a benchmark that is stopped goes on from what is in OUT.

A domain's own labels stand in for the reviewer. The chosen ones come in two rounds, and the second is chosen by the
model that the first trained. Every count includes the share that a team would test on, which no model learns from.
"""

import argparse
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import domains
import torch
from measurements import Measurements, Metrics, absolute_path, markdown_table
from prepared_data import ingest_files, job_in, tokenize_and_filter

from spanflow.qa_model.data.formats import Row
from spanflow.qa_model.data.formats.review import UNSURE
from spanflow.qa_model.data.split_record import SplitRecord
from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.inference.suggestions import choose, sample_size
from spanflow.qa_model.models import SpanModel
from spanflow.qa_model.settings import IngestSettings
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.train import train_model

_POOL_QUESTIONS = 3000
_TEST_QUESTIONS = 500
_ROUNDS = 2
_ARMS = ("random", "chosen", "twice_random")


class Simulation:
    """One domain and one seed: a pool of questions, of which some are labelled and trained on."""

    def __init__(self, data: Path, start: Path, folder: Path, domain: str, seed: int) -> None:
        self.start = start
        self.folder = folder
        self.seed = seed
        self.rng = random.Random(seed)
        self.pool = domains.sample(data, domain, "labels", _POOL_QUESTIONS, seed)
        self.test = domains.sample(data, domain, "test", _TEST_QUESTIONS)
        self.order = self.rng.sample(range(len(self.pool)), len(self.pool))

    def at_random(self, count: int) -> Reader:
        return self._trained(self.order[: round(count * (1 - IngestSettings().test))])

    def chosen(self, count: int) -> Reader:
        reader = Reader.load(self.start, "cpu")
        unlabelled = set(self.order)
        to_learn = []
        batch = count // _ROUNDS
        for _ in range(_ROUNDS):
            sample = self.rng.sample(sorted(unlabelled), min(sample_size(batch), len(unlabelled)))
            assert isinstance(reader.model, SpanModel)
            with reader.model.quick_on_cpu(wanted=True):
                suggestions = choose(reader, [self._row(index) for index in sample], batch, SplitRecord())
            unlabelled -= {int(suggestion.row.place) for suggestion in suggestions}
            to_learn += [int(suggestion.row.place) for suggestion in suggestions if suggestion.chosen_as == UNSURE]
            reader = self._trained(to_learn)
        return reader

    def f1(self, reader: Reader) -> float:
        assert isinstance(reader.model, SpanModel)
        with reader.model.quick_on_cpu(wanted=True):
            answers = reader.answer_many(self.test.texts, self.test.contexts)
        return squad_scores(self.test.texts, self.test.answers, [answer.answer for answer in answers]).mean_f1

    def _row(self, index: int) -> Row:
        question = self.pool.questions[index]
        return Row(place=str(index), question=question.text, passages=(question.context,))

    def _trained(self, rows: list[int]) -> Reader:
        """The start, after `spanflow train` on these questions of the pool, with its defaults but for int8."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        job = replace(job_in(self.folder, overrides={"train.seed": self.seed, "model.int8": False}), revision=None)
        domains.write_squad(self.pool.take(rows), self.folder / "labels.json")
        domains.write_squad(self.test, self.folder / "test.json")
        ingest_files(job, self.folder / "labels.json", self.folder / "test.json")
        tokenize_and_filter(job, init_from=self.start)
        checkpoint = Checkpoint(self.folder / "checkpoint.pt")
        cpu = torch.device("cpu")
        train_model(job, job.settings, self.folder, device=cpu, checkpoint=checkpoint, init_from=self.start)
        reader = Reader.load(self.folder / "bundle", "cpu")
        shutil.rmtree(self.folder)
        return reader


def simulate(arguments: argparse.Namespace, domain: str, seed: int) -> Metrics:
    simulation = Simulation(arguments.data, arguments.start, arguments.out / "training", domain, seed)
    return {
        "random": simulation.f1(simulation.at_random(arguments.labels)),
        "chosen": simulation.f1(simulation.chosen(arguments.labels)),
        "twice_random": simulation.f1(simulation.at_random(2 * arguments.labels)),
        "cpu_seconds": time.process_time(),
    }


def results_table(runs: dict[str, list[Metrics]], labels: int) -> str:
    """A row for each domain and one for all. A difference has the standard error of its mean over the runs."""
    every_run = [run for of_domain in runs.values() for run in of_domain]
    rows = []
    for name, group in {**runs, "Mean": every_run}.items():
        means = [f"{fmean(run[arm] for run in group):.1f}" for arm in _ARMS]
        leads = [_with_error([run["chosen"] - run[arm] for run in group]) for arm in ("random", "twice_random")]
        rows.append([name, str(len(group)), *means, *leads])
    few, many = f"{labels} random", f"{2 * labels} random"
    return markdown_table(["", "Runs", few, f"{labels} chosen", many, f"Lead over {few}", f"Lead over {many}"], rows)


def _with_error(values: list[float]) -> str:
    mean = f"{fmean(values):+.1f}"
    return f"{mean} ± {stdev(values) / len(values) ** 0.5:.1f}" if len(values) > 1 else mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "start", "out"):
        parser.add_argument(name, type=absolute_path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--domains", nargs="+", choices=domains.FILES, default=list(domains.FILES))
    arguments = parser.parse_args()

    measurements = Measurements(arguments.out)
    runs: dict[str, list[Metrics]] = {domain: [] for domain in arguments.domains}
    for seed in range(arguments.seeds):
        for domain in arguments.domains:
            name = f"{domain}-{arguments.labels}-{seed}"
            runs[domain].append(measurements.measure(name, simulate, arguments, domain, seed))
        print(results_table(runs, arguments.labels), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
