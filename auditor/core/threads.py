"""Threads go to whole attempts of an attack, and not to the libraries.

Small matrices gain nothing from threads, and on a busy machine waiting for them costs a hundredfold.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

MAX_THREADS = 3
"""More would wait for the interpreter's lock, and each holds matrices of its own."""


def let_idle_threads_sleep() -> None:
    """For the command, before NumPy or torch is loaded. By default their threads spin."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@contextmanager
def one_thread() -> Iterator[None]:
    """Holds for the libraries that are already loaded."""
    from threadpoolctl import threadpool_limits

    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    try:
        if torch:
            torch.set_num_threads(1)
        with threadpool_limits(1):
            yield
    finally:
        if torch:
            torch.set_num_threads(threads)


def thread_map(work: Callable[..., T], *arguments: Iterable[Any], worthwhile: bool = True) -> list[T]:
    """As `map`, in threads. Each call needs its own random stream, so that their order does not matter."""
    if not worthwhile:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(MAX_THREADS) as pool:
        return list(pool.map(work, *arguments))
