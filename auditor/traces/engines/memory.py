"""The memory that a trace audit may use: the machine's, the container's, and any `ulimit -v`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from auditor.core.errors import InputError, Problem

LIBRARY_BYTES = 1_000_000_000
"""The address space that DuckDB, Arrow, SciPy and their threads map before they hold any data."""
MIN_ADDRESS_SPACE = 1_500_000_000
"""Below this not even a small trace can be loaded with its attacks. An audit of 600 events maps 1.8 GB."""


def default_memory_limit() -> int:
    """Return half of the available memory, which leaves room for what attacks hold in Python."""
    limits = [psutil.virtual_memory().total, *container_limits()]
    if cap := _address_space_cap():
        limits.append(cap - LIBRARY_BYTES)
    return min(limits) // 2


def container_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's control group and its parents, under cgroup v2 or v1."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group, mount = Path(name.lstrip("/")), root / "sys/fs/cgroup" / controllers
        for folder in (group, *group.parents):
            file = mount / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
            if file.is_file() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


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
