"""Run the CPU benchmarks of spanflow and of its Hugging Face baselines, and print a Markdown table for each.

It needs the `benchmarks` extra and an idle machine. A run that is stopped resumes where it was.
"""

import argparse
from pathlib import Path

import answering
import commands
import hf_baseline
import hf_inference
import spanflow_jobs
from ablations import ablation_table
from measurements import STANDARD_METRICS, Measurements, Metrics, absolute_path, markdown_table
from prepared_data import job_in, prepare
from scale import scaling_tables
from time_to_f1 import DEFAULT_RUNS, Run, time_to_f1_table

ENGINES = {"transformers": "transformers, fp32", "onnxruntime": "ONNX Runtime, int8", "spanflow": "spanflow"}


def preparation(args: argparse.Namespace, measurements: Measurements) -> str:
    """The time and memory that it takes to get from the SQuAD file to training windows."""
    baseline = measurements.measure("prepare-peer", hf_baseline.prepare_file, args.train, spin_threads=True)
    ours = _prepare_squad(args, measurements)
    read_only = measurements.measure("read", spanflow_jobs.read_and_check, args.train)
    results = {
        "`datasets.map`, with no padding": baseline,
        "spanflow": ours,
        "spanflow, only reading and checking the file": read_only,
    }
    rows = [[label, f"{result['seconds']:.1f}", f"{result['gigabytes']:.2f}"] for label, result in results.items()]
    return markdown_table(["Preparing SQuAD train", "Seconds", "GB beyond imports"], rows)


def training(args: argparse.Namespace, measurements: Measurements) -> str:
    """The F1 that each of `--runs` reaches in its minutes."""
    _prepare_squad(args, measurements)
    test_sets = [args.dev, *args.also]
    return time_to_f1_table(
        measurements, prepared=_prepared_folder(args), runs=args.runs, test_sets=test_sets, sample=args.sample
    )


def shared_cores(args: argparse.Namespace, measurements: Measurements) -> str:
    """How much two trainings on the same cores slow each other down."""
    _prepare_squad(args, measurements)

    def seconds(processes: int, spin_threads: bool) -> float:
        result = measurements.measure(
            f"together-{processes}-{spin_threads}",
            spanflow_jobs.train_concurrently,
            _prepared_folder(args),
            processes,
            spin_threads=spin_threads,
        )
        return result["training_seconds"]

    modes = {"Threads that sleep, as by default": False, "Threads that spin, as is torch's default": True}
    rows = []
    for label, spin_threads in modes.items():
        alone = seconds(processes=1, spin_threads=spin_threads)
        together = seconds(processes=2, spin_threads=spin_threads)
        rows.append([label, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.1f}x"])
    return markdown_table(["Seconds for 50 steps of `fast`", "Alone", "Two at once", "Ratio"], rows)


def inference(args: argparse.Namespace, measurements: Measurements) -> str:
    """One model in each engine: the one that spanflow trained for longest in the `training` job."""
    run = _longest_spanflow_run(args)
    model = run.model_folder(measurements)
    measurements.measure("export", hf_inference.export_int8, model, model.with_suffix(".onnx"))
    rows = []
    for engine, label in ENGINES.items():
        scored = run.score(measurements, args.dev, engine)
        latency = measurements.measure(
            f"latency-{engine}", answering.latency, engine, model, args.dev, spin_threads=engine != "spanflow"
        )
        rows.append([label, f"{scored['seconds']:.0f}", f"{scored['f1']:.1f}", *_latency_cells(latency)])
    served = measurements.measure("latency-served", answering.served_latency, model, args.dev)
    rows.append(["spanflow, by `mlflow models serve`", "", "", *_latency_cells(served)])
    return markdown_table(["", "Seconds for dev", "F1", "One question, p50 ms", "p99 ms"], rows)


def word_models(args: argparse.Namespace, measurements: Measurements) -> str:
    """What the word models gain by encoding a passage once for all of its questions."""
    rows = []
    for preset in ("bilinear", "affinity"):
        job = job_in(measurements.folder / preset, preset)
        measurements.measure(f"prepare-{preset}", prepare, job, args.dev, vectors=args.vectors)
        padded = measurements.measure(f"{preset}-80", spanflow_jobs.throughput, job, steps=80, share_passages=False)
        shared = measurements.measure(f"{preset}-160", spanflow_jobs.throughput, job, steps=160, share_passages=True)
        rows.append([f"`{preset}`", f"{padded['windows_per_second']:.0f}", f"{shared['windows_per_second']:.0f}"])
    return markdown_table(["Windows a second", "A padded passage for each question", "spanflow"], rows)


def command_times(args: argparse.Namespace, measurements: Measurements) -> str:
    """The wall-clock time of each command, on a hundred questions and on all of SQuAD."""
    small_train = commands.write_hundred_questions(args.train, measurements.folder / "train.json")
    small_dev = commands.write_hundred_questions(args.dev, measurements.folder / "dev.json")
    small = measurements.measure("commands-100", commands.time_commands, small_train, small_dev)
    large = measurements.measure("commands-squad", commands.time_commands, args.train, args.dev)
    titles = [title for title in small if title not in STANDARD_METRICS]
    rows = [[title, f"{small[title]:.1f}", f"{large[title]:.1f}"] for title in titles]
    return markdown_table(["Seconds", "100 questions", "SQuAD"], rows)


def scaling(args: argparse.Namespace, measurements: Measurements) -> str:
    bundle = _longest_spanflow_run(args).model_folder(measurements)
    return scaling_tables(measurements, train=args.train, dev=args.dev, bundle=bundle)


def ablations(args: argparse.Namespace, measurements: Measurements) -> str:
    return ablation_table(measurements, args.train, args.vectors)


def _prepared_folder(args: argparse.Namespace) -> Path:
    return args.out / "prepared"


def _prepare_squad(args: argparse.Namespace, measurements: Measurements) -> Metrics:
    return measurements.measure("prepare", prepare, job_in(_prepared_folder(args)), args.train, test=args.dev)


def _longest_spanflow_run(args: argparse.Namespace) -> Run:
    return max((run for run in args.runs if run.trainer == "spanflow"), key=lambda run: run.minutes)


def _latency_cells(latency: Metrics) -> list[str]:
    return [f"{latency['p50']:.1f}", f"{latency['p99']:.1f}"]


JOBS = {
    "preparing": preparation,
    "training": training,
    "sharing": shared_cores,
    "reading": inference,
    "words": word_models,
    "interfaces": command_times,
    "growth": scaling,
    "steps": ablations,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=absolute_path, help="SQuAD train")
    parser.add_argument("dev", type=absolute_path, help="SQuAD dev")
    parser.add_argument("vectors", type=absolute_path, help="GloVe")
    parser.add_argument("out", type=absolute_path, help="a folder")
    parser.add_argument("--also", type=Path, nargs="*", default=[], help="other test sets")
    parser.add_argument("--sample", type=int, help="the most questions of each test set that `training` scores")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--runs", type=Run.parse, nargs="+", default=DEFAULT_RUNS, help="TRAINER-MINUTES[-SEED]")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.jobs:
        print(JOBS[name](args, Measurements(args.out)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
