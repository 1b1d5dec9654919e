"""Answers in several parts: learning and returning all of them, against learning and returning one.

    OMP_NUM_THREADS=1 python benchmarks/parts.py POLICYQA START OUT [--seeds 0 1] [--epochs 1]

POLICYQA is PolicyQA's dev.json, and START a trained bundle. Both sides train on the same passages, and are scored as
sets on the same held-out ones. A benchmark that is stopped goes on from what is in OUT.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from measurements import Measurements, Metrics, absolute_path, markdown_table
from prepared_data import Job, ingest_files, job_in, tokenize_and_filter

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.evaluation import results
from spanflow.qa_model.evaluation.significance import bootstrap_interval
from spanflow.qa_model.inference.reader import Reader
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.train import train_model

_SETTINGS = {
    "ingest.split_by": "passage",
    "ingest.validation": 0.2,
    "ingest.test": 0.25,
    "train.validation_questions": 300,
    "model.int8": False,
}


def train_and_score(data: Path, start: Path, job: Job, test: QuestionSet) -> Metrics:
    folder = job.ingested.parent
    shutil.rmtree(folder, ignore_errors=True)
    ingest_files(job, data)
    assert QuestionSet.read(job.ingested / "test").texts == test.texts
    tokenize_and_filter(job, init_from=start)
    checkpoint = Checkpoint(folder / "checkpoint.pt")
    train_model(job, job.settings, folder, device=torch.device("cpu"), checkpoint=checkpoint, init_from=start)

    reader = Reader.load(folder / "bundle", "cpu")
    table = results.of_reader(test, reader)
    summary = results.summary(table)
    return {
        "f1": table["f1"].to_list(),
        "exact_match": summary["exact_match"],
        "calibration_error": summary["calibration_error"],
        "in_parts": 100 * (table["parts"].list.len() > 1).sum() / len(table),
        "threshold": reader.config.part_threshold,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "start", "out"):
        parser.add_argument(name, type=absolute_path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--epochs", type=int, default=1)
    arguments = parser.parse_args()

    def job(spans: str, seed: int) -> Job:
        changes = {"ingest.several_spans": spans, "train.seed": seed, "train.epochs": arguments.epochs}
        return replace(job_in(arguments.out / f"{spans}-{seed}", overrides=_SETTINGS | changes), revision=None)

    labels = job("parts", seed=0)
    ingest_files(labels, arguments.data)
    test = QuestionSet.read(labels.ingested / "test")
    passages = np.array(test.passages()[1])
    has_parts = np.array([bool(question.parts) for question in test.questions])
    print(f"{len(test):,} held-out questions, {has_parts.sum():,} of them in several parts.\n")

    rows = []
    for seed in arguments.seeds:
        f1 = {}
        for spans in ("alternatives", "parts"):
            run = Measurements(arguments.out).measure(
                f"{spans}-{seed}", train_and_score, arguments.data, arguments.start, job(spans, seed), test
            )
            f1[spans] = np.array(run["f1"])
            figures = [f1[spans].mean(), f1[spans][has_parts].mean(), f1[spans][~has_parts].mean()]
            figures += [run["exact_match"], run["calibration_error"], run["in_parts"]]
            rows.append([spans, str(seed), *(f"{figure:.1f}" for figure in figures)])
        gains = f1["parts"] - f1["alternatives"]
        low, high = bootstrap_interval(gains, passages)
        print(f"Seed {seed}: F1 changes by {gains.mean():+.1f} (95% interval {low:+.1f} to {high:+.1f}).", flush=True)
    header = ["Spans are", "Seed", "F1", "In parts", "In one", "Exact match", "Calibration error", "% given in parts"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
