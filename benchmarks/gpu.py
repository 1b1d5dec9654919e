"""Compare spanflow with a tuned Hugging Face `Trainer`, and with transformers, on one GPU. Prints a Markdown table.

It needs accelerate and an idle GPU. A run that is stopped resumes where it was. With no access to the hub, give each
encoder as a folder. It also runs on a CPU, as a rehearsal: give it a few hundred questions and small encoders.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import answering
import hf_baseline_gpu
import spanflow_jobs
import torch
from measurements import Measurements, Metrics, absolute_path, markdown_table
from prepared_data import Job, job_in, prepare

from spanflow.qa_model.training.step import TrainStep

# The `Trainer`'s fastest batch size for each preset, with its rate. Other sizes, and compiling, were slower on an H100.
BASELINES = {
    "fast": {"batch_size": 192, "learning_rate": 4e-4},
    "accurate": {"batch_size": 96, "learning_rate": 3e-5},
}
JOBS = ["fast", "accurate", "command", "answering"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=absolute_path, help="SQuAD train")
    parser.add_argument("dev", type=absolute_path, help="SQuAD dev")
    parser.add_argument("out", type=absolute_path, help="a folder")
    for preset in BASELINES:
        parser.add_argument(f"--{preset}", metavar="ENCODER", help="in place of the preset's")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    measurements = Measurements(args.out)
    rows = []
    for job in args.jobs:
        if job == "command":
            rows.append(command_row(args, measurements))
        elif job == "answering":
            rows.append(answering_row(args, measurements))
        else:
            rows += training_rows(args, measurements, preset=job)
    machine = torch.cuda.get_device_name() if torch.cuda.is_available() else "a CPU"
    print(markdown_table([f"On {machine}, torch {torch.__version__}", "spanflow", "Hugging Face", "Ratio"], rows))


def training_rows(args: argparse.Namespace, measurements: Measurements, preset: str) -> list[list[str]]:
    """Compare the time of the training steps alone, and the F1 that they reach."""
    variants = ["defaults", "compiled", "uncaptured"] if preset == "fast" else ["defaults"]
    trained = {variant: _train_spanflow(args, measurements, preset, variant) for variant in variants}

    out = measurements.folder / f"{preset}-trainer-{args.seed}"
    job = _job(args, preset)
    baseline = measurements.measure(out.name, hf_baseline_gpu.train, job, out, spin_threads=True, **BASELINES[preset])
    baseline_f1 = _score(args, measurements, "transformers", out)["f1"]
    baseline_cell = _cell(baseline_f1, baseline["training_seconds"])

    rows = []
    for variant, (result, bundle) in trained.items():
        f1 = _score(args, measurements, "spanflow", bundle)["f1"]
        setup = f"{result['step_kind']}, after {result['setup_seconds']:.1f} s of setup"
        cell = f"{_cell(f1, result['training_seconds'])} ({setup})"
        ratio = baseline["training_seconds"] / result["training_seconds"]
        rows.append([f"`{preset}`, training steps, {variant}", cell, baseline_cell, f"{ratio:.1f}x"])
    return rows


def command_row(args: argparse.Namespace, measurements: Measurements) -> list[str]:
    """Time the whole of `spanflow train` in a new workspace."""
    overrides = _overrides(args, "fast")
    result = measurements.measure(f"command-{args.seed}", _run_train_command, args.train, args.dev, overrides)
    cell = f"F1 {result['f1']:.1f} in {result['seconds']:.0f} s"
    return ["`spanflow train`, from the file to a champion", cell, "", ""]


def answering_row(args: argparse.Namespace, measurements: Measurements) -> list[str]:
    """Compare spanflow and transformers answering with the same model."""
    _, bundle = _train_spanflow(args, measurements, "accurate", "defaults")
    ours = _score(args, measurements, "spanflow", bundle)
    baseline = _score(args, measurements, "transformers", bundle)
    return [
        "Answering dev with `accurate`",
        _cell(ours["f1"], ours["seconds"]),
        _cell(baseline["f1"], baseline["seconds"]),
        f"{baseline['seconds'] / ours['seconds']:.1f}x",
    ]


def _cell(f1: float, seconds: float) -> str:
    return f"F1 {f1:.1f} in {seconds:.1f} s"


def _overrides(args: argparse.Namespace, preset: str) -> dict[str, Any]:
    overrides = {"train.seed": args.seed}
    encoder = getattr(args, preset)
    if encoder:
        overrides["model.encoder"] = encoder
    return overrides


def _job(args: argparse.Namespace, preset: str, variant: str = "defaults") -> Job:
    overrides = _overrides(args, preset)
    if variant == "compiled":
        overrides["train.compile"] = True
    return job_in(args.out / f"prepared-{preset}", preset, overrides)


def _train_spanflow(
    args: argparse.Namespace, measurements: Measurements, preset: str, variant: str
) -> tuple[Metrics, Path]:
    """Prepare the data and train, and return the training's result and its bundle."""
    job = _job(args, preset, variant)
    measurements.measure(f"prepared-{preset}", prepare, job, args.train, test=args.dev)
    out = measurements.folder / f"{preset}-{variant}-{args.seed}"
    train = _train_uncaptured if variant == "uncaptured" else spanflow_jobs.train
    return measurements.measure(out.name, train, job, out), out / "bundle"


def _train_uncaptured(job: Job, out: Path) -> Metrics:
    """Train with no CUDA graph, as happens when a capture fails."""
    with patch.object(TrainStep, "capture"):
        return spanflow_jobs.train(job, out)


def _score(args: argparse.Namespace, measurements: Measurements, engine: str, model: Path) -> Metrics:
    name = "-".join([*model.relative_to(measurements.folder).parts, engine])
    return measurements.measure(name, answering.score, engine, model, args.dev, spin_threads=engine != "spanflow")


def _run_train_command(train: Path, dev: Path, overrides: dict[str, Any]) -> Metrics:
    command = [sys.executable, "-m", "spanflow", "train", "--json", f"--data={train}", f"--eval={dev}"]
    command += [f"--set={name}={value}" for name, value in overrides.items()]
    users_own = ("PREFECT_", "MLFLOW_", "SPANFLOW_")  # the run must not reach the user's servers or workspace
    environment = {name: value for name, value in os.environ.items() if not name.startswith(users_own)}
    with tempfile.TemporaryDirectory() as home:
        output = subprocess.check_output(command, env=environment | {"SPANFLOW_HOME": home})
    return {"f1": json.loads(output)["f1"]}


if __name__ == "__main__":
    main()
