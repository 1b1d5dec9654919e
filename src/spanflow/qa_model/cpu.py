"""How many CPU threads this process may use, and about how long a transformer would take on them."""

import os

_FLOPS_PER_CORE = 80e9  # in fp32 matrix products, with AVX2
_CHARACTERS_PER_TOKEN = 4.5


def thread_count() -> int:
    """`OMP_NUM_THREADS` if it is set, or else the cores allowed by the process's affinity and its container's quota."""
    from joblib import cpu_count

    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if requested and int(requested):
        return int(requested)
    return cpu_count()


def estimated_inference_seconds(characters: int, parameters: int) -> float:
    """Estimate how long a transformer with this many parameters takes to run over this much text on this CPU.

    It is right to within a small factor, which is enough to choose between this CPU and a GPU.
    """
    operations = 2 * parameters * characters / _CHARACTERS_PER_TOKEN
    return operations / _FLOPS_PER_CORE / thread_count()
