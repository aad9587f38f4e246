"""Threads go to whole attempts of an attack, and not to the libraries.

Small matrices gain nothing from threads, and on a busy machine waiting for them costs a hundredfold.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

MAX_THREADS = 3
"""More would wait for the interpreter's lock, and each holds matrices of its own."""


def let_idle_threads_sleep() -> None:
    """Stop the idle threads of NumPy and torch from spinning. Call it before either is loaded."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS, OpenMP and torch to one thread, as far as they are already loaded."""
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


def thread_map(
    work: Callable[..., T], *arguments: Iterable[Any], worthwhile: bool = True, threads: int = MAX_THREADS
) -> list[T]:
    """Map `work` over the arguments in threads. Their order varies, so each needs its own random stream."""
    if not worthwhile:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *arguments))


def on_all_cores(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Map work on estimators over all cores. Their libraries release the interpreter's lock."""
    from joblib import cpu_count  # it heeds a container's quota

    with one_thread(), warnings.catch_warnings(action="ignore"):  # some networks are stopped early on purpose
        return thread_map(work, items, threads=cpu_count())
