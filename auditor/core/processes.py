"""Run independent tasks side by side: some in this process, and the rest in workers."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

from auditor.core.errors import InputError, Problem
from auditor.core.memory import collect_garbage_rarely, total_memory
from auditor.core.threads import let_idle_threads_sleep

T = TypeVar("T")
Progress = Callable[[str], None]
BYTES_PER_PROCESS = 4_000_000_000
"""About the peak of a model's audit with 200,000 rows."""
IDLE_SECONDS = 10
"""A worker ends after this long without a task, even if its parent was killed."""
WORKER_LOST = "a process that audited a target was ended, perhaps for lack of memory; try --jobs 1"


@dataclass(frozen=True, kw_only=True)
class Task(Generic[T]):
    """Work that depends on no other task."""

    name: str
    run: Callable[[Progress], T]
    size: int | None
    """Larger tasks start first. None for one that has to run in this process."""


def run_tasks(
    tasks: Sequence[Task[T]], processes: int | None, progress: Progress, *, warm_up: Callable[[], object]
) -> list[T]:
    """Return the tasks' results in their order, from at most this many processes, this one included.

    A worker takes a task only once it has run `warm_up`, so short tasks do not wait for its imports.
    """

    def run_here(task: Task[T]) -> T:
        return task.run(lambda step: progress(f"{task.name}: {step}"))

    local = [at for at, task in enumerate(tasks) if task.size is None]
    portable = [at for at, task in enumerate(tasks) if task.size is not None]
    useful = len(portable) if local else len(portable) - 1
    workers = min(useful, (processes or _default_processes()) - 1) if useful > 0 else 0
    if not workers:
        return list(map(run_here, tasks))

    # Unlike multiprocessing, loky does not run the caller's script again.
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, timeout=IDLE_SECONDS, initializer=_prepare_worker)
    waiting = deque(sorted(portable, key=lambda at: -(tasks[at].size or 0)))
    results: dict[int, T] = {}

    def feed_worker() -> None:
        try:
            pool.submit(_without_result, warm_up).result()
            for at in _taken_from(waiting):
                results[at] = pool.submit(tasks[at].run, lambda _step: None).result()
        except BrokenProcessPool as error:
            raise InputError(Problem(WORKER_LOST)) from error
        finally:
            waiting.clear()  # after an error, no further task starts

    with ThreadPoolExecutor(workers) as threads:
        try:
            feeders = [threads.submit(feed_worker) for _ in range(workers)]
            for at in chain(local, _taken_from(waiting)):
                results[at] = run_here(tasks[at])
            for feeder in feeders:
                if running := [task.name for at, task in enumerate(tasks) if at not in results]:
                    progress(f"{', '.join(running)}: running in another process")
                    feeder.result()
        finally:
            pool.shutdown(kill_workers=True)
    return [results[at] for at in range(len(tasks))]


def _default_processes() -> int:
    from joblib import cpu_count  # it heeds a container's quota

    return max(min(int(cpu_count()), total_memory() // BYTES_PER_PROCESS), 1)


def _taken_from(waiting: deque[int]) -> Iterator[int]:
    """Yield from the front of a queue that other threads take from too, until it is empty."""
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _without_result(function: Callable[[], object]) -> None:
    function()


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers
    let_idle_threads_sleep()
    collect_garbage_rarely()
