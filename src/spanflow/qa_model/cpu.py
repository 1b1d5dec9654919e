"""How much of the CPU this process may use, and about how long a transformer would take on it."""

import os

_OPERATIONS_PER_CORE_SECOND = 80e9  # of fp32 matrix products, with AVX2
_CHARACTERS_IN_A_TOKEN = 4.5


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process's affinity and its container's quota leave it."""
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(asked or 0) or cpu_count()


def seconds_to_read(characters: int, parameters: int) -> float:
    """Right to within a small factor, which is enough to choose between this CPU and a GPU."""
    operations = 2 * parameters * characters / _CHARACTERS_IN_A_TOKEN
    return operations / _OPERATIONS_PER_CORE_SECOND / thread_count()
