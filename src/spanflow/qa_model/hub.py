"""Pretrained files from the Hugging Face hub or from a folder, at an exact revision."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from spanflow.qa_model.errors import SpanflowError
from spanflow.qa_model.files import folder_digests, value_digest

# Pinned, so that a rerun of a preset needs no network and cannot change under its user.
PINNED = {
    "google/bert_uncased_L-2_H-128_A-2": "30b0a37ccaaa32f332884b96992754e246e48c5f",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "deepset/tinyroberta-squad2": "12b287c9df677e28b07f0a023850dba68c997dbf",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
}
_GLOVE_REPOSITORY = "stanfordnlp/glove"
_GLOVE_FILE = "glove.6B.zip"
_KERNELS_VARIABLE = "USE_HUB_KERNELS"
_LOAD_LOCK = threading.Lock()  # loading changes that variable, which all threads share


@contextmanager
def _wrap_hub_errors(what: str) -> Iterator[None]:
    """Turn any error into one line. A wrong name or a dead connection raises many kinds, from several libraries."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if _needs_login(error):
            cause = "it is private or gated, or the name is wrong. If you have access, log in with `hf auth login`."
        raise SpanflowError(f"Cannot load {what} from a folder or the Hugging Face hub: {cause}") from None


def _needs_login(error: BaseException | None) -> bool:
    """Whether the hub refused with 401, or said that the model is gated. transformers wraps the hub's own errors."""
    if error is None:
        return False
    status = getattr(getattr(error, "response", None), "status_code", None)
    is_gated = type(error).__name__ == "GatedRepoError"
    return status == HTTPStatus.UNAUTHORIZED or is_gated or _needs_login(error.__cause__)


def _download(repository: str, name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    with _wrap_hub_errors(repository):
        return Path(hf_hub_download(repository, name, revision=revision))


def glove() -> Path:
    """The path of the GloVe 6B zip. GloVe does not change, so the hub is asked only if it is not cached."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(_GLOVE_REPOSITORY, _GLOVE_FILE)
    if isinstance(cached, str):
        return Path(cached)
    return _download(_GLOVE_REPOSITORY, _GLOVE_FILE)


def revision_of(encoder: str) -> str:
    """The commit that `NAME` or `NAME@REVISION` stands for now, or a digest of a folder's content."""
    if Path(encoder).is_dir():
        return value_digest(folder_digests(Path(encoder)))
    name, _, revision = encoder.partition("@")
    if name in PINNED and not revision:
        return PINNED[name]
    config = _download(name, "config.json", revision or None)
    return config.parent.name  # the hub's cache names each snapshot folder after its commit


@contextmanager
def _no_hub_kernels() -> Iterator[None]:
    """Stop transformers from downloading and running unpinned kernels, as it would on a machine with a GPU."""
    previous = os.environ.get(_KERNELS_VARIABLE)
    os.environ[_KERNELS_VARIABLE] = "0"
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop(_KERNELS_VARIABLE, None)
        else:
            os.environ[_KERNELS_VARIABLE] = previous


def pretrained(auto_class: Any, encoder: str, revision: str | None, **options: Any) -> Any:
    """`auto_class.from_pretrained`, with no code from the hub, no progress bars and no warning about a new head."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if not Path(encoder).is_dir():
        encoder = encoder.partition("@")[0]
        options["revision"] = revision
    with _wrap_hub_errors(encoder), _LOAD_LOCK, _no_hub_kernels():
        return auto_class.from_pretrained(encoder, trust_remote_code=False, **options)


def pretrained_network(name: str, revision: str | None, **options: Any) -> tuple[Any, set[str]]:
    """An encoder with a span head, in fp32, and the names of the weights that its checkpoint did not have."""
    from transformers import AutoModelForQuestionAnswering

    options.setdefault("attn_implementation", None)  # a config.json can name a kernel on the hub
    network, loading_info = pretrained(
        AutoModelForQuestionAnswering, name, revision, dtype="float32", output_loading_info=True, **options
    )
    return network, set(loading_info["missing_keys"])
