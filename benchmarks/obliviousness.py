"""Verdicts on the physical traces of sound and broken protections, over seeded synthetic workloads."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

import auditor
from auditor.stats.intervals import Ints
from benchmarks.tables import print_table

USERS, QUERIES, ROWS = 800, 2400, 256
LEAVES = ROWS // 2

Protection = Callable[[Ints, Generator], list[Any]]
"""Gives what the storage sees for each of the rows that the model asks for, in turn."""


def paths(leaves: Any) -> list[Any]:
    """Return the buckets from the root to each leaf. Bucket n has the children 2n and 2n + 1."""
    return list((np.asarray(leaves)[:, None] + LEAVES) >> np.arange(LEAVES.bit_length())[::-1])


def remapped_by(new_leaf: Callable[[int, Generator], int]) -> Protection:
    """Return a tree ORAM that gives a block this leaf after each read."""

    def protection(rows: Ints, rng: Generator) -> list[Any]:
        position, shown = rng.integers(LEAVES, size=ROWS), []
        for row in rows:
            shown.append(position[row])
            position[row] = new_leaf(position[row], rng)
        return paths(shown)

    return protection


path_oram = remapped_by(lambda _leaf, rng: int(rng.integers(LEAVES)))
"""Which buckets Path ORAM reads follows from its position map alone, so no stash is simulated."""

PROTECTIONS: dict[str, tuple[str, Protection]] = {
    "Path ORAM": ("oram", path_oram),
    "a whole scan": ("linear_scan", lambda rows, _rng: [np.arange(ROWS)] * len(rows)),
    "leaves are not remapped": ("oram", remapped_by(lambda leaf, _rng: leaf)),
    "leaves are remapped half of the time": (
        "oram",
        remapped_by(lambda leaf, rng: leaf if rng.random() < 0.5 else int(rng.integers(LEAVES))),
    ),
    "the new leaf is the old one plus 1": ("oram", remapped_by(lambda leaf, _rng: (leaf + 1) % LEAVES)),
    "a biased generator": (
        "oram",
        remapped_by(lambda _leaf, rng: int(rng.integers(3 * LEAVES // 2)) % LEAVES),
    ),
    "a scan that stops early": ("linear_scan", lambda rows, _rng: [np.arange(row + 1) for row in rows]),
}
SOUND = ("Path ORAM", "a whole scan")


def workload(rng: Generator) -> tuple[dict[str, Any], Ints]:
    """Return queries in order of time, and the row that each needs. Most show their user and group."""
    user = rng.integers(USERS, size=QUERIES)
    group = np.arange(USERS) % 2
    own = 2 * rng.integers(ROWS // 2, size=USERS) + group
    rows = np.where(rng.random(QUERIES) < 0.7, own[user], rng.integers(ROWS, size=QUERIES))
    times = 1_700_000_000 + np.sort(rng.integers(30 * 86_400, size=QUERIES))
    return {"user": user, "time": times, "group": group[user]}, rows


def verdict(name: str, seed: int) -> str:
    """Audit one physical trace under the default policy, which holds no attestation."""
    rng, (declared, protection) = np.random.default_rng(seed), PROTECTIONS[name]
    events, rows = workload(rng)
    with TemporaryDirectory() as folder:
        pq.write_table(pa.table(events | {"item": protection(rows, rng)}), Path(folder, "trace.parquet"))
        table = {"role": "static", "protection": declared, "recorded": "physical"}
        target = {"kind": "trace", "trace": folder, "user": "user", "time": "time", "tables": {"item": table}}
        # A sound one must pass every attack. A broken one must fail by the test of obliviousness alone.
        only = None if name in SOUND else ["obliviousness"]
        return auditor.audit(
            target | {"sensitive": ["group"]}, only=only, seed=seed, mitigations=False
        ).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=PROTECTIONS, default=list(PROTECTIONS))
    arguments, rows = parser.parse_args(), []
    for name in arguments.only:
        verdicts = Counter(verdict(name, seed) for seed in range(arguments.traces))
        row = {"protection": name, "sound": "yes" if name in SOUND else "no"}
        rows.append(row | {status: verdicts[status] for status in ("fail", "inconclusive", "pass")})
    print_table(rows)


if __name__ == "__main__":
    main()
