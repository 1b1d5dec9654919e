"""spanflow's tags on versions and registered models, kept so that they do not crowd MLflow's pages.

The table of versions shows every tag, so a version's bookkeeping is one tag of JSON. A registered model's pages leave
out the tags that start with `mlflow.`.
"""

import json
from collections.abc import Mapping

SHOWN_PREFIX = "spanflow."
HIDDEN_PREFIX = "mlflow.spanflow."
_RECORD = "record"
_KEPT_APART = ("preset", "pruned")  # which people can read


def version_tags(values: Mapping[str, object]) -> dict[str, str]:
    """The tags that store these values on a version."""
    record = {name: str(value) for name, value in values.items() if value is not None}
    apart = {SHOWN_PREFIX + name: record.pop(name) for name in _KEPT_APART if name in record}
    return apart | {SHOWN_PREFIX + _RECORD: json.dumps(record)}


def own_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The values that spanflow has stored, by name. Release 0.3.0 gave each a tag of its own."""
    own: dict[str, str] = {}
    for prefix in (SHOWN_PREFIX, HIDDEN_PREFIX):
        own |= {name.removeprefix(prefix): value for name, value in tags.items() if name.startswith(prefix)}
    return json.loads(own.pop(_RECORD, "{}")) | own
