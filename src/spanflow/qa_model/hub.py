"""Pretrained files from the Hugging Face hub or from a folder, tied to an exact revision."""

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


def pretrained(auto_class: Any, encoder: str, revision: str | None, **options: Any) -> Any:
    """`auto_class.from_pretrained`, without its progress bars and its report on the new head."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with fetching(encoder):
        if Path(encoder).is_dir():
            return auto_class.from_pretrained(encoder, **options)
        return auto_class.from_pretrained(encoder.partition("@")[0], revision=revision, **options)
