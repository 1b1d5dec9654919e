"""Write the workspace that test_upgrade.py opens, with the code of an earlier release:

    git archive RELEASE src prefect.yaml | tar -x -C EMPTY_FOLDER
    python -m tests.integration.workspaces.write EMPTY_FOLDER/src 0.3.0

The archive holds the workspace (`home`), its inputs, and what that release answered and scored (`expected.json`).
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

from tests.support.data import BUNDLES, COLOURS, FILLER, colours

QUESTION = "Which colour?"
PASSAGE = "ball dern blue fist gomp."


def write_vectors(path):
    rng = np.random.default_rng(0)
    lines = []
    for word in [*FILLER, *COLOURS]:
        vector = rng.normal(size=12) + 2 * (word in COLOURS)
        lines.append(" ".join([word, *(f"{value:.3f}" for value in vector)]))
    path.write_text("\n".join(lines) + "\n")


def write_workspace(root):
    """Leave three versions, a rollback from 2 to 1 that holds version 3 back, and a schedule that is on."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SPANFLOW", "PREFECT", "MLFLOW"))}
    env |= {"PYTHONPATH": str(root / "src"), "SPANFLOW_HOME": str(root / "home"), "PYTHONDONTWRITEBYTECODE": "1"}

    def spanflow(*arguments):
        command = [sys.executable, "-m", "spanflow", *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command, env=env, cwd=root))

    colours(root / "labels.json")
    write_vectors(root / "vectors.txt")
    shutil.copytree(BUNDLES / "transformer", root / "encoder")
    config = {
        "data": "labels.json",
        "model": "affinity",
        "model.vectors": "vectors.txt",
        "model.hidden": 8,
        "train.epochs": 8,
        "train.max_steps": 40,
        "train.learning_rate": 0.03,
    }
    (root / "retrain.yaml").write_text(json.dumps(config))

    spanflow("train", "--config", "retrain.yaml", "--set=train.max_steps=1", "--set=train.learning_rate=1e-7")
    spanflow("train", "--config", "retrain.yaml")
    spanflow("rollback", "--reason", "complaints")
    spanflow("train", "--data=labels.json", "--model=tiny", "--set=model.encoder=encoder", "--set=train.max_steps=20")
    spanflow("deploy", "--config", "retrain.yaml", "--cron", "* * * * * */5")

    expected = {"question": QUESTION, "passage": PASSAGE, "registry": spanflow("versions"), "versions": {}}
    for version in (1, 2, 3):
        expected["versions"][version] = {
            "answer": spanflow("ask", version, "--question", QUESTION, "--context", PASSAGE),
            "scores": spanflow("evaluate", version, "--data", "labels.json"),
        }
    (root / "expected.json").write_text(json.dumps(expected, indent=1))


def main(source, release):
    root = Path(f"/tmp/spanflow-{release}")  # the workspace stores absolute paths, which the test then changes
    root.mkdir()
    try:
        shutil.copytree(source, root / "src", ignore=shutil.ignore_patterns("__pycache__"))
        write_workspace(root)
        with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz"), "w:xz") as archive:
            for name in ("home", "labels.json", "vectors.txt", "retrain.yaml", "expected.json"):
                archive.add(root / name, name)
    finally:
        shutil.rmtree(root)


if __name__ == "__main__":
    main(*sys.argv[1:])
