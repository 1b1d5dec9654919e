"""Which files of a data set on the Hugging Face hub `hf:OWNER/NAME` stands for."""

import logging
import re
from collections.abc import Iterable

log = logging.getLogger(__name__)
_TRAIN, _TEST = (
    [{"train", "training"}],
    [{"validation", "valid", "val", "dev"}, {"test", "testing", "eval", "evaluation"}],
)
_NOT_DATA = {"dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json"}


def split_of(names: Iterable[str], test: bool) -> list[str]:
    """The training split, or for a `test` set the validation split, since test splits often have no labels.

    Splits are known by the words in their paths. A data set that names none is taken whole.
    """
    words = {name: set(re.findall("[a-z]+", name.lower())) for name in names if name not in _NOT_DATA}
    for wanted in _TEST + _TRAIN if test else _TRAIN + _TEST:
        if found := [name for name, each in words.items() if each & wanted]:
            if (wanted in _TEST) != test:
                log.warning("The data set has no %s split, so %s is read.", "test" if test else "training", found[0])
            return found
    return list(words)
