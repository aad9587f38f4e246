"""The memory that a trace audit may use: the machine's, the container's, and any `ulimit -v`."""

import sys

import psutil

from auditor.core.errors import InputError, Problem
from auditor.core.memory import total_memory

LIBRARY_BYTES = 1_000_000_000
"""The address space that DuckDB, Arrow, SciPy and their threads map before they hold any data."""
MIN_ADDRESS_SPACE = 1_500_000_000
"""Below this not even a small trace can be loaded with its attacks. An audit of 600 events maps 1.8 GB."""


def default_memory_limit() -> int:
    """Return half of the available memory, which leaves room for what attacks hold in Python."""
    limits = [total_memory()]
    if cap := _address_space_cap():
        limits.append(cap - LIBRARY_BYTES)
    return min(limits) // 2


def prepare_address_space() -> None:
    """Under `ulimit -v`, refuse a cap that is too low, and let OpenBLAS map its buffers while there is room.

    OpenBLAS retries a failed allocation for ever, in C, where Python's signal handlers cannot run.
    """
    if not (cap := _address_space_cap()):
        return
    if cap < MIN_ADDRESS_SPACE:
        raise InputError(Problem("a trace audit needs about 2 GB of address space; raise `ulimit -v`"))
    import numpy as np
    import pyarrow as pa
    from scipy.linalg.blas import dgemm

    square = np.ones((256, 256))
    dgemm(1, square @ square, square)  # NumPy and SciPy each bring their own OpenBLAS
    pa.set_memory_pool(pa.system_memory_pool())  # the default pool reserves 1 GB at once


def _address_space_cap() -> int | None:
    if sys.platform != "linux":
        return None
    cap, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return None if cap == psutil.RLIM_INFINITY else cap
