"""Long documents: reading the windows that rank highest, against reading every window.

    spanflow train --data covid-qa.json.gz --name covid
    python benchmarks/long_documents.py models:/covid@champion OUT

The questions are the version's own test set. A benchmark that is stopped goes on from what is in OUT.
"""

import argparse
import time

import numpy as np
from measurements import Measurements, Metrics, absolute_path, markdown_table

from spanflow.qa_model.evaluation.metrics import squad_scores
from spanflow.qa_model.inference.calibration import calibration_error
from spanflow.tasks.registry.model_ref import ModelRef


def read(model: str, read_all: bool) -> Metrics:
    reference = ModelRef.resolve(model, read_all=read_all)
    assert reference.version, "MODEL must be a registered version, which has a test set."
    with reference.version.test_set() as test_set:
        test = test_set.questions()
    reader = reference.reader()

    started = time.process_time()
    answers = reader.answer_many(test.texts, test.contexts)
    cpu_seconds = time.process_time() - started

    f1 = np.array(squad_scores(test.texts, test.accepted, [answer.texts for answer in answers]).f1)
    error = calibration_error(np.array([answer.score for answer in answers]), f1 / 100)
    return {"f1": f1.mean(), "calibration_error": error, "cpu_seconds": cpu_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("out", type=absolute_path)
    arguments = parser.parse_args()

    rows = []
    for name, read_all in (("ranked", False), ("everything", True)):
        metrics = Measurements(arguments.out).measure(name, read, arguments.model, read_all)
        rows.append([name, *(f"{metrics[key]:.1f}" for key in ("f1", "calibration_error", "cpu_seconds"))])
    print(markdown_table(["Windows", "F1", "Calibration error", "CPU seconds"], rows))


if __name__ == "__main__":
    main()
