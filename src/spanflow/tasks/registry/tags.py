"""The names of spanflow's tags on versions and registered models.

MLflow's pages leave out a tag whose name starts with `mlflow.`, so bookkeeping goes under that prefix.
"""

from collections.abc import Mapping

SHOWN_PREFIX = "spanflow."  # which release 0.3.0 gave to every tag
HIDDEN_PREFIX = "mlflow.spanflow."
_SHOWN = {"preset"}


def tag_name(name: str) -> str:
    return (SHOWN_PREFIX if name in _SHOWN else HIDDEN_PREFIX) + name


def own_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Those that spanflow set, without their prefix."""
    own = {}
    for prefix in (SHOWN_PREFIX, HIDDEN_PREFIX):
        own |= {name.removeprefix(prefix): value for name, value in tags.items() if name.startswith(prefix)}
    return own
