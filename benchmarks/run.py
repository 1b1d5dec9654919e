"""spanflow and its peers in turn on this machine, as Markdown tables.

It needs the `benchmarks` extra and an idle machine. A benchmark that is stopped goes on where it was.
"""

import argparse
from pathlib import Path

import answering
import commands
import hf_baseline
import hf_inference
import spanflow_jobs
from ablations import next_steps
from measurements import Ledger, table
from scale import scale
from time_to_f1 import RUNS, Run, race

ENGINES = {"transformers": "transformers, fp32", "onnxruntime": "ONNX Runtime, int8", "spanflow": "spanflow"}


def preparing(given: argparse.Namespace, ledger: Ledger) -> str:
    jobs = {
        "`datasets.map`, with no padding": ledger.measure(
            "prepare-peer", hf_baseline.prepare_file, given.train, peer=True
        ),
        "spanflow": ledger.measure("prepare", spanflow_jobs.prepare, given.train, given.dev, given.prepared),
        "spanflow, only reading and checking the file": ledger.measure("read", spanflow_jobs.read, given.train),
    }
    rows = [[name, f"{each['seconds']:.1f}", f"{each['gigabytes']:.2f}"] for name, each in jobs.items()]
    return table(["Preparing SQuAD train", "Seconds", "GB beyond imports"], rows)


def training(given: argparse.Namespace, ledger: Ledger) -> str:
    ledger.measure("prepare", spanflow_jobs.prepare, given.train, given.dev, given.prepared)
    return race(ledger, given.prepared, given.runs, [given.dev, *given.also], given.sample)


def sharing(given: argparse.Namespace, ledger: Ledger) -> str:
    ledger.measure("prepare", spanflow_jobs.prepare, given.train, given.dev, given.prepared)
    rows = []
    for label, spinning in (
        ("Threads that sleep, as by default", False),
        ("Threads that spin, as is torch's default", True),
    ):
        alone, together = (
            ledger.measure(
                f"together-{runs}-{spinning}", spanflow_jobs.train_together, given.prepared, runs, peer=spinning
            )["training_seconds"]
            for runs in (1, 2)
        )
        rows.append([label, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.1f}x"])
    return table(["Seconds for 50 steps of `fast`", "Alone", "Two at once", "Ratio"], rows)


def words(given: argparse.Namespace, ledger: Ledger) -> str:
    rows = []
    for preset in ("bilinear", "affinity"):
        folder = ledger.folder / preset
        ledger.measure(f"prepare-{preset}", spanflow_jobs.prepare, given.dev, None, folder, preset, given.vectors)
        padded, shared = (
            ledger.measure(
                f"{preset}-{steps}", spanflow_jobs.throughput, spanflow_jobs.job_in(folder, preset), steps, copies
            )
            for steps, copies in ((80, True), (160, False))
        )
        rows.append([f"`{preset}`", *(f"{each['windows_per_second']:.0f}" for each in (padded, shared))])
    return table(["Windows a second", "A padded passage for each question", "spanflow"], rows)


def _longest(given: argparse.Namespace) -> Run:
    return max((run for run in given.runs if run.side == "spanflow"), key=lambda run: run.minutes)


def reading(given: argparse.Namespace, ledger: Ledger) -> str:
    """One model, the longest trained by spanflow, run in each way."""
    run = _longest(given)
    model, rows = run.model(ledger), []
    ledger.measure("export", hf_inference.export_int8, model, model.with_suffix(".onnx"))
    for engine, label in ENGINES.items():
        scored = run.score(ledger, given.dev, engine)
        waits = ledger.measure(
            f"latency-{engine}", answering.latency, engine, model, given.dev, peer=engine != "spanflow"
        )
        rows.append(
            [label, f"{scored['seconds']:.0f}", *(f"{x:.1f}" for x in (scored["f1"], waits["p50"], waits["p99"]))]
        )
    waits = ledger.measure("latency-served", answering.served_latency, model, given.dev)
    rows.append(["spanflow, by `mlflow models serve`", "", "", f"{waits['p50']:.1f}", f"{waits['p99']:.1f}"])
    return table(["", "Seconds for dev", "F1", "One question, p50 ms", "p99 ms"], rows)


def interfaces(given: argparse.Namespace, ledger: Ledger) -> str:
    few = [
        commands.hundred_questions(getattr(given, part), ledger.folder / f"{part}.json") for part in ("train", "dev")
    ]
    small = ledger.measure("commands-100", commands.time_commands, *few)
    large = ledger.measure("commands-squad", commands.time_commands, given.train, given.dev)
    titles = [title for title in small if title not in ("seconds", "gigabytes", "peak")]
    return table(["Seconds", "100 questions", "SQuAD"], [[t, f"{small[t]:.1f}", f"{large[t]:.1f}"] for t in titles])


def growth(given: argparse.Namespace, ledger: Ledger) -> str:
    return scale(ledger, given.train, given.dev, _longest(given).model(ledger))


def steps(given: argparse.Namespace, ledger: Ledger) -> str:
    return next_steps(ledger, given.train, given.vectors)


JOBS = {job.__name__: job for job in (preparing, training, sharing, reading, words, interfaces, growth, steps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, what in {"train": "SQuAD train", "dev": "SQuAD dev", "vectors": "GloVe", "out": "a folder"}.items():
        parser.add_argument(name, type=lambda text: Path(text).absolute(), help=what)
    parser.add_argument("--also", type=Path, nargs="*", default=[], help="other test sets")
    parser.add_argument("--sample", type=int, help="the most questions of each test set that the race scores")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--runs", type=Run.named, nargs="+", default=list(map(Run.named, RUNS)), help="SIDE-MINUTES[-SEED]"
    )
    given = parser.parse_args()
    given.prepared = given.out / "prepared"
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.jobs:
        print(JOBS[name](given, Ledger(given.out)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
