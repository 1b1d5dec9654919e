"""An epoch of `fast` against the peer's arithmetic, on a machine with only torch, transformers and pyarrow.

    python benchmarks/gpu.py pack PREPARED FOLDER    # where spanflow is installed; PREPARED is run.py's OUT/prepared
    PYTHONPATH=src python benchmarks/gpu.py run FOLDER [--steps N] [--batch-tokens N]

`Trainer` needs accelerate, so the peer here is its inner loop: batches padded after grouping by length, no dropout,
bf16 and fused AdamW. Both sides take the same number of tokens in a step, and are scored on the validation questions.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import torch

from spanflow.qa_model.data.questions import QuestionSet
from spanflow.qa_model.data.subwords import SubwordTokenizer
from spanflow.qa_model.data.tokenized import read_windows
from spanflow.qa_model.devices import pick_device
from spanflow.qa_model.files import read_json, write_json
from spanflow.qa_model.models import Transformer
from spanflow.qa_model.reading import Reading
from spanflow.qa_model.training.checkpoint import Checkpoint
from spanflow.qa_model.training.trainer import Trainer


def pack(prepared: Path, folder: Path) -> None:
    """The training windows, the validation questions, the settings, and the encoder in fp16."""
    import pyarrow.parquet as pq
    from ours import job_in

    job = job_in(prepared)
    shutil.copytree(job.filtered, folder)
    shutil.copytree(job.ingested / "validation", folder / "validation")
    for name in ("passages.parquet", "questions.parquet"):
        pq.write_table(pq.read_table(job.tokenized / name, columns=["ids"]), folder / name, compression="zstd")
    job.new_model().half().save(shutil.copytree(job.tokenized / "tokenizer", folder / "encoder"))
    write_json(folder / "settings.json", job.train.model_dump())


def run(folder: Path, steps: int | None, batch_tokens: int | None) -> None:
    device, reading = pick_device(), Reading.of(read_json(folder / "reading.json"))
    settings = SimpleNamespace(**read_json(folder / "settings.json") | {"epochs": 1, "max_steps": steps})
    settings.batch_tokens, settings.validate_every = batch_tokens or settings.batch_tokens, 10**9
    examples = read_windows(folder, folder, reading.question)
    validation = QuestionSet.read(folder / "validation", settings.validation_questions)
    print(f"On {torch.cuda.get_device_name() if device.type == 'cuda' else device}:")
    for side in ("spanflow", "padded"):
        torch.manual_seed(0)
        model = Transformer.from_encoder(str(folder / "encoder"), None, SubwordTokenizer.load(folder / "encoder"), 0.0)
        model.word_embeddings().requires_grad_(False)
        if side == "padded":
            model.layout = "padded"
            model.network.set_attn_implementation("sdpa")
        trainer, started = Trainer(model.to(device), examples, validation, reading, settings), time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            trainer.run(Checkpoint(Path(scratch, "checkpoint.pt")))
        done, total = trainer.progress, time.perf_counter() - started
        print(f"{side}: {done.step} steps in {done.seconds:.1f} s ({total:.1f} s in all), F1 {done.best['f1']:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["pack", "run"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--batch-tokens", type=int)
    given = parser.parse_args()
    pack(*given.folders) if given.action == "pack" else run(*given.folders, given.steps, given.batch_tokens)
