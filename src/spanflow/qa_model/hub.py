"""Pretrained files from the Hugging Face hub or from a folder, tied to an exact revision."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest

# Pinned, so that a rerun of a preset needs no network and cannot change under its user.
PINNED = {
    "google/bert_uncased_L-2_H-128_A-2": "30b0a37ccaaa32f332884b96992754e246e48c5f",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
}
_GLOVE = "stanfordnlp/glove", "glove.6B.zip"
_KERNELS_SWITCH = "USE_HUB_KERNELS"
_LOADING = threading.Lock()  # the switch is the whole process's


@contextmanager
def fetching(what: str) -> Iterator[None]:
    """The hub client and transformers raise many kinds of error for a wrong name or a dead connection."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SpanflowError(f"Cannot load {what} from a folder or the Hugging Face hub: {cause}") from None


def _hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    with fetching(repository):
        return Path(hf_hub_download(repository, name, revision=revision))


def glove() -> Path:
    """GloVe does not change, so once it is here the hub is not asked again."""
    from huggingface_hub import try_to_load_from_cache

    kept = try_to_load_from_cache(*_GLOVE)
    return Path(kept) if isinstance(kept, str) else _hub_file(*_GLOVE)


def revision_of(encoder: str) -> str:
    """The commit that `NAME` or `NAME@REVISION` stands for now, or a digest of a folder's content."""
    if Path(encoder).is_dir():
        return value_digest(folder_digests(Path(encoder)))
    name, _, revision = encoder.partition("@")
    if name in PINNED and not revision:
        return PINNED[name]
    return _hub_file(name, "config.json", revision or None).parent.name


@contextmanager
def _no_hub_kernels() -> Iterator[None]:
    """On a machine with a GPU, transformers would download kernels and run them, at whatever version is newest."""
    before = os.environ.get(_KERNELS_SWITCH)
    os.environ[_KERNELS_SWITCH] = "0"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_KERNELS_SWITCH, None)
        else:
            os.environ[_KERNELS_SWITCH] = before


def pretrained(auto_class: Any, encoder: str, revision: str | None, **options: Any) -> Any:
    """`auto_class.from_pretrained`, with no code from the hub, no progress bars and no report on the new head."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if not Path(encoder).is_dir():
        encoder = encoder.partition("@")[0]
        options["revision"] = revision
    with fetching(encoder), _LOADING, _no_hub_kernels():
        return auto_class.from_pretrained(encoder, trust_remote_code=False, **options)


def pretrained_network(name: str, revision: str | None, **options: Any) -> tuple[Any, set[str]]:
    """An encoder with a span head, in fp32, and the names of the weights that its checkpoint did not have."""
    from transformers import AutoModelForQuestionAnswering

    options.setdefault("attn_implementation", None)  # a config.json can name a kernel on the hub
    network, report = pretrained(
        AutoModelForQuestionAnswering, name, revision, dtype="float32", output_loading_info=True, **options
    )
    return network, set(report["missing_keys"])
