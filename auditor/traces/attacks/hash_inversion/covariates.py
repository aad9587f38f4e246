"""Covariates: what the observer sees beside an access, such as other tables' rows and the user's reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.ground_truth import UNSEEN, GroundTruth
from auditor.traces.attacks.hash_inversion.likelihoods import TIME_BANDS
from auditor.traces.attacks.hash_inversion.splits import REPEATS, TruthSplit
from auditor.traces.attacks.sampling.arrays import dense_codes
from auditor.traces.segments import Flags, run_starts

MAX_CLUSTERS = 48
"""Clusters of users who read alike."""
USERS_PER_CLUSTER = 25
CLUSTER_STEPS = 8


@dataclass(frozen=True, eq=False)
class DecodedTable:
    """A table whose rows the attacker can, at least in part, tell from its values."""

    name: str
    truth: GroundTruth
    believed: Sequence[Ints] | None = None
    """For each repeat, the row in which the attacker takes each value to be. None if they know the hash."""

    @property
    def repeats(self) -> int:
        """In how many repeats it can serve as a covariate."""
        return REPEATS if self.believed is None else len(self.believed)

    def beside(self, split: TruthSplit, accesses: Ints | slice = slice(None)) -> Ints:
        """Return this table's row beside each of these accesses to another table.

        Beside an observed access it is the row that was read. In the attacker's own log, which holds values,
        it is the row that they believe the value to have.
        """
        partner = split.truth.aligned_with(self.truth, accesses)
        value = self.truth.value[partner] if len(self.truth.value) else np.zeros_like(partner)
        rows = self.truth.row[value]
        if self.believed is not None:
            rows = np.where(split.known[accesses], self.believed[split.repeat][value], rows)
        return np.where(partner >= 0, rows, UNSEEN)


def own_covariates(truth: GroundTruth, rng: np.random.Generator) -> Iterator[tuple[str, Ints]]:
    """Yield a description and the codes of each covariate that a table with a known hash gives to itself."""
    yield from neighbour_covariates(truth)
    if not (first := _basket_starts(truth)).all():
        basket, rows = np.cumsum(first) - 1, dense_codes(truth.row[truth.value])
        yield "the other reads of the same table", _clusters(basket, rows, rng)[basket]


def neighbour_covariates(truth: GroundTruth) -> Iterator[tuple[str, Ints]]:
    """Yield those of them in which a read's own row has no part."""
    if truth.has_slots:
        yield "the place of a read in its query", truth.age
    if truth.time is not None:
        yield (
            "the time",
            np.searchsorted(np.quantile(truth.time, np.arange(1, TIME_BANDS) / TIME_BANDS), truth.time),
        )
    # Without times, a user's queries and static rows are in an order of their values, which nobody observes.
    first = run_starts(truth.query) if truth.time is None else _basket_starts(truth)
    if not first.all() and not truth.by_user:
        rows = truth.row[truth.value]
        yield "the read before", np.where(first, UNSEEN, np.roll(rows, 1))
        yield "the read after", np.where(np.roll(first, -1), UNSEEN, np.roll(rows, -1))


def _basket_starts(truth: GroundTruth) -> Flags:
    return run_starts(truth.unit if truth.units.split_by == "user" else truth.query)


def _clusters(basket: Ints, row: Ints, rng: np.random.Generator) -> Ints:
    """Cluster the baskets by the rows that they hold, by spherical k-means. No value enters."""
    counts = sparse.csr_array((np.ones(len(row), np.float32), (basket, row)))
    baskets = counts.shape[0]
    counts.data = np.sqrt(counts.data / np.bincount(counts.indices)[counts.indices], dtype=np.float32)
    clusters = int(np.clip(baskets // USERS_PER_CLUSTER, 1, MAX_CLUSTERS))
    cluster = rng.integers(clusters, size=baskets)
    for _ in range(CLUSTER_STEPS):
        members = sparse.csr_array(
            (np.ones(baskets, np.float32), (cluster, np.arange(baskets))), (clusters, baskets)
        )
        sums = (members @ counts).toarray()
        # Without its own share in the centre, no basket sticks to the cluster that it started in.
        similarity = counts @ sums.T
        similarity[np.arange(baskets), cluster] -= counts.power(2).sum(axis=1)
        cluster = (similarity / (np.linalg.norm(sums, axis=1) + 1e-9)).argmax(axis=1)
    return np.asarray(cluster)
