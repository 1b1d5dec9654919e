"""The built-in sources: a small sample that ships with the package, and the two versions of SQuAD."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample.json")

SQUAD_HOME = "https://rajpurkar.github.io/SQuAD-explorer/dataset"
# Each version's (training file, dev file). The dev file is read where a test set is wanted.
SQUAD = {"squad": ("train-v1.1.json", "dev-v1.1.json"), "squad-v2": ("train-v2.0.json", "dev-v2.0.json")}
SHA256 = {
    "train-v1.1.json": "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
    "dev-v1.1.json": "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    "train-v2.0.json": "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002",
    "dev-v2.0.json": "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
}
NAMES = ("sample", *SQUAD)
