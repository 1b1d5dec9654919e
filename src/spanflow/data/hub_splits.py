"""Choosing a split among the files of a Hugging Face data set, on the hub or saved to a folder."""

import logging
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from spanflow.qa_model.errors import SpanflowError

log = logging.getLogger(__name__)

# The words in a file's path that name its split.
_TRAIN_WORDS = {"train", "training"}
_VALIDATION_WORDS = {"validation", "valid", "val", "dev"}
_TEST_WORDS = {"test", "testing", "eval", "evaluation"}
_SPLIT_WORDS = _TRAIN_WORDS | _VALIDATION_WORDS | _TEST_WORDS
_DEFAULT_CONFIGS = ("default", "data")


def split_of(names: Iterable[str], test: bool) -> list[str]:
    """Pick, from the file names of a hub data set, its training split, or with `test` its evaluation split.

    Splits are recognised by the words in their paths. Validation is preferred to test, which often has no labels. If
    the wanted split is missing, another is read with a warning. A data set that names no split is taken whole.
    """
    names = _default_config(list(names))

    def files_named(split_words: set[str]) -> list[str]:
        return [name for name in names if _words(name) & split_words]

    training = files_named(_TRAIN_WORDS)
    evaluation = files_named(_VALIDATION_WORDS) or files_named(_TEST_WORDS)
    wanted = evaluation if test else training
    if wanted:
        return wanted
    fallback = training or evaluation
    if fallback:
        log.warning("The data set has no %s split, so %s is read.", "test" if test else "training", fallback[0])
        return fallback
    return names


def _default_config(names: list[str]) -> list[str]:
    """The files of the only config, or of the default one. The hub keeps each config in a folder of its own."""
    by_config: dict[str, list[str]] = {}
    for name in names:
        folders = [folder for folder in PurePosixPath(name).parts[:-1] if not _words(folder) <= _SPLIT_WORDS]
        by_config.setdefault("/".join(folders), []).append(name)
    if len(by_config) <= 1:
        return names
    for config in _DEFAULT_CONFIGS:
        if config in by_config:
            return by_config[config]
    configs = ", ".join(config or "(its top folder)" for config in sorted(by_config))
    raise SpanflowError(f"The data set has several configs: {configs}. Name one, as in hf:OWNER/NAME/CONFIG.")


def _words(path: str) -> set[str]:
    return set(re.findall("[a-z]+", path.lower()))
