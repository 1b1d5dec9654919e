"""spanflow against a tuned `Trainer` and transformers on one GPU, as a Markdown table.

It needs accelerate and an idle card. A run that is stopped goes on where it was. With no hub, give each encoder as a
folder. On a CPU it runs too, which is a rehearsal: give it a few hundred questions and small encoders.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import answering
import hf_baseline_gpu
import spanflow_jobs
import torch
from measurements import Figures, Ledger, table

from spanflow.qa_model.training.step import TrainStep

# The peer's quickest batch and its rate. Other batches, and compiled layers, were slower on an H100.
PEER = {"fast": (192, 4e-4), "accurate": (96, 3e-5)}
JOBS = ["fast", "accurate", "command", "answering"]


def _changes(given: argparse.Namespace, preset: str) -> dict[str, Any]:
    encoder = getattr(given, preset)
    return {"train.seed": given.seed} | ({"model.encoder": encoder} if encoder else {})


def _train_uncaptured(*arguments: Any) -> Figures:
    """As when a capture fails."""
    TrainStep.capture = lambda *_, **__: None
    return spanflow_jobs.train(*arguments)


def _ours(given: argparse.Namespace, ledger: Ledger, preset: str, variant: str = "defaults") -> tuple[Figures, Path]:
    """The facts of a training, and its bundle."""
    prepared, out = ledger.folder / f"prepared-{preset}", ledger.folder / f"{preset}-{variant}-{given.seed}"
    changes = _changes(given, preset) | ({"train.compile": True} if variant == "compiled" else {})
    ledger.measure(prepared.name, spanflow_jobs.prepare, given.train, given.dev, prepared, preset, None, changes)
    train = _train_uncaptured if variant == "uncaptured" else spanflow_jobs.train
    return ledger.measure(out.name, train, prepared, changes, out, preset), out / "bundle"


def _score(given: argparse.Namespace, ledger: Ledger, engine: str, model: Path) -> Figures:
    name = "-".join([*model.relative_to(ledger.folder).parts, engine])
    return ledger.measure(name, answering.score, engine, model, given.dev, peer=engine != "spanflow")


def training(given: argparse.Namespace, ledger: Ledger, preset: str) -> list[list[str]]:
    variants = ["defaults", "compiled", "uncaptured"] if preset == "fast" else ["defaults"]
    trained = {variant: _ours(given, ledger, preset, variant) for variant in variants}
    job = spanflow_jobs.job_in(ledger.folder / f"prepared-{preset}", preset, _changes(given, preset))
    out = ledger.folder / f"{preset}-trainer-{given.seed}"
    theirs = ledger.measure(out.name, hf_baseline_gpu.train, job, *PEER[preset], out, peer=True)
    peer = f"F1 {_score(given, ledger, 'transformers', out)['f1']:.1f} in {theirs['training_seconds']:.1f} s"
    rows = []
    for variant, (facts, bundle) in trained.items():
        result = f"F1 {_score(given, ledger, 'spanflow', bundle)['f1']:.1f} in {facts['training_seconds']:.1f} s"
        setup = f"{facts['step_kind']}, after {facts['setup_seconds']:.1f} s of setup"
        ratio = theirs["training_seconds"] / facts["training_seconds"]
        rows.append([f"`{preset}`, training steps, {variant}", f"{result} ({setup})", peer, f"{ratio:.1f}x"])
    return rows


def _train_command(train: Path, dev: Path, changes: dict[str, Any]) -> Figures:
    options = [f"--data={train}", f"--eval={dev}", *(f"--set={name}={value}" for name, value in changes.items())]
    own = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_", "SPANFLOW_"))
    }
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, "-m", "spanflow", "train", "--json", *options]
        return {"f1": json.loads(subprocess.check_output(command, env=own | {"SPANFLOW_HOME": home}))["f1"]}


def command(given: argparse.Namespace, ledger: Ledger) -> list[list[str]]:
    done = ledger.measure(f"command-{given.seed}", _train_command, given.train, given.dev, _changes(given, "fast"))
    return [
        ["`spanflow train`, from the file to a champion", f"F1 {done['f1']:.1f} in {done['seconds']:.0f} s", "", ""]
    ]


def reading(given: argparse.Namespace, ledger: Ledger) -> list[list[str]]:
    _, bundle = _ours(given, ledger, "accurate")
    mine, theirs = (_score(given, ledger, engine, bundle) for engine in ("spanflow", "transformers"))
    results = [f"F1 {each['f1']:.1f} in {each['seconds']:.1f} s" for each in (mine, theirs)]
    return [["Answering dev with `accurate`", *results, f"{theirs['seconds'] / mine['seconds']:.1f}x"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, what in {"train": "SQuAD train", "dev": "SQuAD dev", "out": "a folder"}.items():
        parser.add_argument(name, type=lambda text: Path(text).absolute(), help=what)
    for preset in PEER:
        parser.add_argument(f"--{preset}", metavar="ENCODER", help="in place of the preset's")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    ledger, rows = Ledger(given.out), []
    for job in given.jobs:
        if job in PEER:
            rows += training(given, ledger, job)
        else:
            rows += command(given, ledger) if job == "command" else reading(given, ledger)
    machine = torch.cuda.get_device_name() if torch.cuda.is_available() else "a CPU"
    print(table([f"On {machine}, torch {torch.__version__}", "spanflow", "The peer", "Ratio"], rows))


if __name__ == "__main__":
    main()
