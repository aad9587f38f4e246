"""How much memory the machine or the container has, and how often Python frees it."""

import gc
from collections.abc import Iterator
from pathlib import Path


def total_memory() -> int:
    """Return the bytes that this process and its children may use."""
    import psutil

    return min([psutil.virtual_memory().total, *container_limits()])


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


def collect_garbage_rarely() -> None:
    """Spare a tenth of a short run, which goes on looking through the libraries' objects that never die."""
    gc.set_threshold(20_000)
