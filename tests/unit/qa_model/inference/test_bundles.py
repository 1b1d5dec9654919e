"""Loading bundles. The folder bundles/ has small ones in every format, with the answers that they gave when saved."""

import json
import os
import shutil
from dataclasses import asdict

import pytest

from spanflow import Reader, SpanflowError
from spanflow.cli.main import app
from spanflow.qa_model.inference.calibration import calibrated, uncalibrated
from tests.support.data import BUNDLES


@pytest.fixture
def bundle(tmp_path):
    """A copy that the test may damage."""
    return shutil.copytree(BUNDLES / "affinity", tmp_path / "bundle")


@pytest.mark.parametrize(
    ("bundle_format", "name"),
    [
        (1, "affinity"),
        (1, "bilinear"),
        (1, "transformer"),
        (1, "int8"),
        (2, "ensemble"),
        (2, "ensemble/members/0"),
        (2, "ensemble/members/1"),
        (3, "affinity"),
        (4, "affinity"),
    ],
)
def test_bundles_of_every_format_still_answer_as_they_did(bundle_format, name):
    folder = BUNDLES.with_name(f"format-{bundle_format}")
    question, context, expected = json.loads((folder / "answers.json").read_text())[name]
    if name == "int8":
        # Format 1 fitted the int8 calibration on top of the full model's, but applied it alone. Now both apply.
        full_calibration = (0.9, 0.2)
        int8_calibration = (0.5, 1.0)
        probability = uncalibrated(expected["score"], *int8_calibration)
        expected["score"] = calibrated(calibrated(probability, *full_calibration), *int8_calibration)

    reader = Reader.load(folder / name, device="cpu")
    device, _ = reader.describe()
    tolerance = 1e-2 if "int8" in device else 1e-4  # 8-bit kernels round differently on each kind of CPU
    assert asdict(reader.answer(question, context)) == pytest.approx(
        {"passage": 0, "parts": None} | expected, abs=tolerance
    )


def test_a_bundle_from_a_newer_release_says_so(bundle):
    metadata_file = bundle / "spanflow.json"
    metadata_file.write_text(metadata_file.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(SpanflowError, match="from a newer spanflow"):
        Reader.load(bundle)


@pytest.mark.parametrize("file", ["spanflow.json", "model.safetensors", "words.json", "seen.safetensors"])
def test_a_bundle_with_a_truncated_file_says_so(bundle, file):
    os.truncate(bundle / file, 20)
    with pytest.raises(SpanflowError, match="is damaged"):  # `ask` reads the bundle earlier, to choose a device
        app(["ask", str(bundle), "--question", "Who?", "--context", "Ada."])
    with pytest.raises(SpanflowError, match="is damaged"):
        Reader.load(bundle)
