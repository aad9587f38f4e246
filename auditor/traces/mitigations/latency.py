"""Time a scan, Deep Hash Embedding and Path ORAM on this machine, for one table's size and width.

Each is run in NumPy as the dense operations that `auditor.protect` makes, or that an ORAM would need, so a
trace audit loads no torch. The work grows in proportion to rows and reads, so a part is timed and scaled up.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from auditor.core.threads import one_thread
from auditor.traces.mitigations.path_oram import STASH_BLOCKS, path_slots, trees
from auditor.traces.protect.sizes import BLOCK_ROWS, DHE_HASHES, DHE_HIDDEN, DHE_PRIME, digit_base

Method = Literal["linear_scan", "dhe", "oram"]

QUERIES = 32
"""The batch that latencies are given for, on one thread."""
FLOAT_BYTES = 4
MAX_TIMED_WIDTH = 256
MAX_TIMED_READS = 64
REPEATS = 5
"""The fastest run counts, as the others met the machine's load."""
LAYER_CALLS = 200
"""Small NumPy calls that take as long as a protected layer's checks and padding do in torch."""
HASH_OPERATIONS = 100
ONE_HOT_OPERATIONS = 18
CALL_OPERATIONS = 250_000
"""What one hash, one cell of a one-hot matrix and one round of small array calls cost, in multiply-adds of a
large product, on an AMD EPYC. They steer the choice between methods whose timings are close."""


@dataclass(frozen=True)
class Work:
    """What a method does for one batch."""

    operations: float
    """Multiply-adds, counted."""
    seconds: float
    """Measured."""


def work_of(method: Method, rows: int, row_bytes: int, reads: float) -> Work:
    """Return the work of `QUERIES` queries that each pool `reads` rows of the table."""
    work = _lookup_work(method, rows, row_bytes, max(reads, 1))
    return Work(work.operations, work.seconds + _time_layer_calls())


def _lookup_work(method: Method, rows: int, row_bytes: int, reads: float) -> Work:
    width = _width(row_bytes)
    if method == "linear_scan":
        timed = min(_power_of_two(rows), BLOCK_ROWS), min(width, MAX_TIMED_WIDTH)
        timed_reads = min(_power_of_two(reads), MAX_TIMED_READS)
        scale = rows * (width + reads) / (timed[0] * (timed[1] + timed_reads))
        operations: float = QUERIES * rows * (width + reads + ONE_HOT_OPERATIONS)
        return Work(operations, scale * _time_scan(*timed, timed_reads))
    if method == "dhe":
        timed_width = min(width, MAX_TIMED_WIDTH)
        seconds = _time_dhe(timed_width) * _dhe_operations(width) / _dhe_operations(timed_width)
        return Work(QUERIES * reads * _dhe_operations(width), reads * seconds)
    operations = seconds = 0.0
    for blocks, block_bytes in trees(rows, row_bytes):
        slots, width = path_slots(blocks), _width(block_bytes)
        operations += slots * (slots + STASH_BLOCKS) * (width + ONE_HOT_OPERATIONS) + CALL_OPERATIONS
        seconds += _time_oram_read(slots, min(width, MAX_TIMED_WIDTH)) * max(width / MAX_TIMED_WIDTH, 1)
    return Work(QUERIES * reads * operations, QUERIES * reads * seconds)


def dhe_weights(row_bytes: int) -> int:
    """Return the number of weights in the decoder that gives rows of this size."""
    return sum(inputs * outputs for inputs, outputs in pairwise([DHE_HASHES, *DHE_HIDDEN, _width(row_bytes)]))


def _dhe_operations(width: int) -> int:
    return dhe_weights(width * FLOAT_BYTES) + DHE_HASHES * HASH_OPERATIONS


def _width(row_bytes: int) -> int:
    return -(-row_bytes // FLOAT_BYTES)


def _power_of_two(number: float) -> int:
    return 1 << (int(np.ceil(number)) - 1).bit_length()


# The timings are facts about the machine, so one process takes each only once.
@cache
def _time_layer_calls() -> float:
    ids = np.arange(QUERIES)
    return _fastest(lambda: [ids + 1 for _ in range(LAYER_CALLS)])


@cache
def _time_scan(rows: int, width: int, reads: int) -> float:
    table, base = np.ones((rows, width), np.float32), digit_base(rows)
    ids = np.arange(QUERIES * reads).reshape(QUERIES, reads) % rows

    def scan() -> object:
        low = (ids[:, :, None] % base == np.arange(base)).astype(np.float32)
        high = (ids[:, None, :] // base == np.arange(rows // base)[:, None]).astype(np.float32)
        return (high * low if reads == 1 else high @ low).reshape(QUERIES, rows) @ table

    return _fastest(scan)


@cache
def _time_dhe(width: int) -> float:
    layers = [
        np.full(shape, 1 / shape[0], np.float32) for shape in pairwise([DHE_HASHES, *DHE_HIDDEN, width])
    ]
    ids, multipliers = np.arange(QUERIES)[:, None], DHE_PRIME - np.arange(DHE_HASHES)

    def decode() -> object:
        vectors = ((multipliers * ids + multipliers) % DHE_PRIME).astype(np.float32)
        for layer in layers:
            vectors = np.maximum(vectors @ layer, 0)
        return vectors

    return _fastest(decode)


@cache
def _time_oram_read(slots: int, width: int) -> float:
    """Time one read. The observer watches the stash too, so each slot is refilled by a scan of it."""
    tree, path = np.ones((2 * slots, width), np.float32), np.arange(slots) * 2
    stash, places = np.ones((slots + STASH_BLOCKS, width), np.float32), np.arange(slots + STASH_BLOCKS)

    def read() -> None:
        stash[:slots] = tree[path]
        tree[path] = (path[:, None] == places).astype(np.float32) @ stash

    return _fastest(read)


def _fastest(run: Callable[[], object]) -> float:
    times = []
    with one_thread():
        for _ in range(REPEATS):
            start = time.thread_time()
            run()
            times.append(time.thread_time() - start)
    return min(times)
