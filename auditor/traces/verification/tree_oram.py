"""Verifies a tree ORAM: each read is a whole path, whose leaf is uniform and independent of all earlier ones.

Stefanov et al., "Path ORAM: An Extremely Simple Oblivious RAM Protocol", arXiv:1202.5150.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from auditor.stats.intervals import Ints
from auditor.traces.batches import batch_shares, dynamic_reads, read_batch
from auditor.traces.segments import offsets_of, place_in_run, run_starts
from auditor.traces.trace import Verification
from auditor.traces.verification.uniformity import bunching

if TYPE_CHECKING:
    from auditor.traces.batches import QueryBatch, Reads
    from auditor.traces.engines import Engine
    from auditor.traces.io.recorded import Recorded
    from auditor.traces.trace import TableAccesses

FALSE_ALARM = 1e-6
"""The level of each test. A gate runs them on many tables at every commit, and real faults lie far beyond."""
MIN_PATHS = 500
"""With fewer, a generator that favours half of the leaves by two to one could go unnoticed."""
MAX_SLOTS = 8
"""Blocks in a bucket. Published designs use 2 to 6."""
MAX_LEAVES = 2**40
PAIR_DIGITS = 2**15
"""Pairs of leaves are compared modulo this, so that their cells can be numbered."""

UNEVEN = (
    "The reads are not whole paths to uniformly drawn leaves. Either the generator is biased, blocks keep "
    "their leaves, or some reads bypass the tree."
)
SAME_USER = (
    "A user's reads return to the same leaves more often than by chance: blocks are not remapped afresh."
)
USER_SERIAL = "The leaves of a query depend on those of the same user's previous query."
TIME_SERIAL = "The leaves of a query depend on those of the query before it."
UNKNOWN_TREE = (
    "The leaves that were drawn do not fill a binary tree that could hold the table, so some may never be "
    "drawn. Give the tree's number of leaves as `leaves`."
)


@dataclass(frozen=True)
class LeafRows:
    """Which recorded rows stand for leaves: leaf i is the row `first + i * stride`."""

    first: int
    count: int
    stride: int = 1
    on_paths: bool = False
    """The reads are whole paths, which show how the tree is numbered."""

    def select(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the places of the rows that stand for leaves, and the number of each leaf."""
        places = np.flatnonzero((rows >= self.first) & ((rows - self.first) % self.stride == 0))
        return places, (rows[places] - self.first) // self.stride


def verify_tree_oram(engine: Engine, recorded: Recorded, name: str, table: TableAccesses) -> Verification:
    """Test every recorded read of a table that the target says lies in a tree ORAM."""
    vocabulary = engine.collect(recorded.counts[name]).sort_by("value")
    rows, counts = np.asarray(vocabulary["value"]), np.asarray(vocabulary["count"])
    if not pa.types.is_integer(vocabulary["value"].type) or int(rows[-1]) - int(rows[0]) >= MAX_LEAVES:
        cause = "The rows are not the numbers of a tree's leaves, buckets or slots. Record one of these."
        return Verification("tree_oram", 0, undecided=cause)
    leaves = find_leaves(rows, counts)
    places, leaf = leaves.select(rows)
    counts = counts[places]
    if len(counts) > 1:  # a path that is read and written back is one draw
        counts = counts // np.gcd.reduce(counts)
    paths, faults = int(counts.sum()), []
    stuck = leaves.count == 1 and paths >= MIN_PATHS
    stated = table.spec.leaves
    narrow = stated and not _spans(leaves.count, stated, paths)
    if stuck or narrow or bunching(np.zeros_like(leaf), leaf, leaves.count, counts) < FALSE_ALARM:
        faults.append(UNEVEN)
    if not recorded.people.users or recorded.span is None:
        cause = "To test that leaves are independent, name the trace's `user` and `time` in the target."
        return Verification("tree_oram", paths, tuple(faults), cause)

    shares, tested = batch_shares(recorded), 0
    for share in shares:
        batch = read_batch(engine, recorded, share, 0)
        query, leaf = _draws(dynamic_reads(engine, recorded, batch, name, table), leaves)
        tested += len(leaf)
        p_values = _dependence(batch, query, leaf, leaves.count)
        faults += [fault for fault, p in p_values.items() if p * len(shares) < FALSE_ALARM]
    undecided = None if stated or faults or _fills_a_tree(leaves, paths, table) else UNKNOWN_TREE
    few = f"Only {tested:,} paths have a user and a time, and {MIN_PATHS} are needed. Record a longer trace."
    return Verification(
        "tree_oram", paths, tuple(dict.fromkeys(faults)), few if tested < MIN_PATHS else undecided
    )


def find_leaves(rows: Ints, counts: Ints) -> LeafRows:
    """Find the leaves among sorted, distinct rows, given how often each was read.

    Buckets are numbered level by level, and their slots one after another. Where no such numbering makes the
    reads whole paths, every row is taken to be a leaf.
    """
    lowest = int(rows[0])
    for slots, root in product(range(1, MAX_SLOTS + 1), (None, 0, 1)):
        base = lowest if root is None else root * slots
        if base > lowest or len(rows) % slots:
            continue
        nodes, reads = ((rows - base) // slots + 1).reshape(-1, slots), counts.reshape(-1, slots)
        whole_buckets = (nodes == nodes[:, :1]).all() and (reads == reads[:, :1]).all()
        if whole_buckets and _are_paths(nodes[:, 0], reads[:, 0]):
            count = 1 << (int(nodes.max()).bit_length() - 1)
            return LeafRows(base + (count - 1) * slots, count, slots, on_paths=True)
    return LeafRows(lowest, int(rows[-1]) - lowest + 1)


def _spans(span: int, leaves: int, paths: int) -> bool:
    """Tell whether so many uniform draws among `leaves` could all lie within `span` adjacent ones."""
    return span <= leaves and (leaves - span + 1) * (span / leaves) ** paths >= FALSE_ALARM


def _fills_a_tree(leaves: LeafRows, paths: int, table: TableAccesses) -> bool:
    """Tell whether the draws reach both ends of a binary tree's leaves, and that tree can hold the table.

    Leaves are numbered from 0 or 1, or as the last of the tree's buckets.
    """
    count, spec = 1 << (leaves.count - 1).bit_length(), table.spec
    numbered = leaves.on_paths or any(
        0 <= leaves.first - first <= count - leaves.count for first in (0, 1, count - 1, count)
    )
    rows = (spec.hash.size if spec.hash else spec.size) or 0
    return numbered and _spans(leaves.count, count, paths) and rows <= (2 * count - 1) * MAX_SLOTS


def _are_paths(nodes: Ints, reads: Ints) -> bool:
    """Tell whether each node is read as often as its children 2n and 2n + 1. Top levels may be cached."""
    top, bottom = int(nodes[0]).bit_length(), int(nodes[-1]).bit_length()
    if top == bottom:
        return False
    inner, children = nodes < 1 << (bottom - 1), nodes >= 1 << top
    parents = nodes[children] // 2
    first = np.flatnonzero(run_starts(parents))
    summed = np.add.reduceat(reads[children], first)
    return np.array_equal(parents[first], nodes[inner]) and np.array_equal(summed, reads[inner])


def _draws(reads: Reads, leaves: LeafRows) -> tuple[Ints, Ints]:
    """Return the query and the leaf of each path. A query's paths are shuffled, as files may sort them."""
    places, leaf = leaves.select(reads.rows)
    query = np.searchsorted(reads.offsets, places, side="right") - 1
    order = np.lexsort((leaf, query))
    copies = np.diff(np.append(np.flatnonzero(run_starts(query[order], leaf[order])), len(order)))
    order = order[:: max(int(np.gcd.reduce(copies)), 1)]
    order = order[np.lexsort((np.random.default_rng(0).random(len(order)), query[order]))]
    return query[order], leaf[order]


def _dependence(batch: QueryBatch, query: Ints, leaf: Ints, size: int) -> dict[str, float]:
    """Return a p-value for each way in which a leaf may depend on earlier ones."""
    user = np.cumsum(run_starts(batch.user), dtype=np.int64)
    offsets = offsets_of(np.bincount(query, minlength=len(user)))
    reading = np.flatnonzero(np.diff(offsets))
    in_time = reading[np.lexsort((batch.user[reading], batch.time[reading]))]
    return {
        SAME_USER: bunching(user[query], leaf, size),
        USER_SERIAL: _serial(reading, user[reading], offsets, leaf, size),
        TIME_SERIAL: _serial(in_time, np.zeros_like(in_time), offsets, leaf, size),
    }


def _serial(queries: Ints, group: Ints, offsets: Ints, leaf: Ints, size: int) -> float:
    """Test the leaves of each query against those of the next in its group: Knuth's serial test."""
    follows = np.flatnonzero(~run_starts(group))
    earlier, later = queries[follows - 1], queries[follows]
    pair = np.arange(len(follows)).repeat(np.minimum(np.diff(offsets)[earlier], np.diff(offsets)[later]))
    place = place_in_run(run_starts(pair))
    a, b = leaf[offsets[earlier][pair] + place], leaf[offsets[later][pair] + place]
    p_values = [bunching(np.zeros_like(a), (b - a) % size, size)]
    digits = min(size, PAIR_DIGITS)
    for parity in (0, 1):  # pairs that share a leaf are not independent
        apart = (follows[pair] % 2 == parity) & (np.maximum(a, b) < size // digits * digits)
        cells = a[apart] % digits * digits + b[apart] % digits
        p_values.append(bunching(np.zeros_like(cells), cells, digits**2))
    return min(p_values) * len(p_values)
