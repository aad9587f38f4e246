"""From an attribute's values to the groups that are guessed. Only scoring reads these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import integers

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame

MAX_GROUPS = 24
"""The rest are pooled: the average over more groups would say little, and cost much."""
MIN_GROUP = 10
"""Half of a smaller group is too few to learn from."""
MIN_RARE_GROUP = 4
"""The fewest users from whom a half can learn a feature that gives them away."""
MANY_VALUES = 10
"""A number with more distinct values is also cut into bands."""
BANDS = 5
NUMBER = r"^-?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"


@dataclass(frozen=True, eq=False)
class GroupLabels:
    """The true group of each user whose group is known."""

    users: Ints
    """Lines of the feature matrices."""
    labels: Ints
    names: tuple[str | None, ...]
    """None is the pool of rare groups."""
    pooled_groups: int = 0
    left_out: int = 0
    edges: tuple[float, ...] = ()
    """Where the groups are bands of a number: the highest value of each band but the last."""

    @property
    def sizes(self) -> Ints:
        """The number of users in each group."""
        return np.bincount(self.labels, minlength=len(self.names))

    @property
    def outside_commonest(self) -> int:
        """The number of users who are not in the largest group."""
        return int(len(self.labels) - self.sizes.max(initial=0))

    def only(self, kept: Sequence[int]) -> GroupLabels:
        """Return these groups, with all other users as a last one."""
        label_of = np.full(len(self.names), len(kept))
        label_of[list(kept)] = np.arange(len(kept))
        return GroupLabels(self.users, label_of[self.labels], (*(self.names[label] for label in kept), None))

    def grouping(self, engine: Engine, values: Frame) -> Frame:
        """Return user, group for all users, in bands where there are any."""
        band = " + ".join(f"if(try_cast(`group` AS double) > {edge:.17e}, 1, 0)" for edge in self.edges)
        return engine.compute(values, {"group": band}) if band else values


@dataclass(frozen=True)
class Attribute:
    """One sensitive attribute of the sampled users."""

    groupings: list[GroupLabels]
    """The ways in which it is guessed. The first has the values, with the rare ones pooled."""
    rare: GroupLabels | None
    """The pooled values that could be learnt on their own, with all other users as a last group."""


def attribute_of(known: pa.Table, units: Ints) -> Attribute:
    """Return the values as groups and, for a number with many values, also its bands.

    An age shows only in bands and an occupation code only as it is, and nothing says which of them this is.
    """
    values, users = known["group"].combine_chunks(), np.searchsorted(units, integers(known["unit"]))
    unpooled = _labelled(values, users)
    found = [_pooled(unpooled)]
    distinct = values.unique()
    if len(distinct) > MANY_VALUES and pc.all(pc.match_substring_regex(distinct, NUMBER)).as_py():
        numbers = np.asarray(values.cast(pa.float64()))
        edges = np.unique(np.quantile(numbers, np.arange(1, BANDS) / BANDS, method="lower"))
        edges = np.unique(np.minimum(edges, np.max(numbers, where=numbers < numbers.max(), initial=-np.inf)))
        # An edge is some user's own value, so the bands go by their number.
        names = pa.array([f"band {band + 1} of {len(edges) + 1}" for band in range(len(edges) + 1)])
        found.append(
            replace(
                _pooled(_labelled(names.take(np.searchsorted(edges, numbers)), users)), edges=tuple(edges)
            )
        )
    kept, learnable = set(found[0].names), np.flatnonzero(unpooled.sizes >= MIN_RARE_GROUP)
    rare = [int(label) for label in learnable if unpooled.names[label] not in kept]
    return Attribute(found, unpooled.only(rare) if rare else None)


def _labelled(values: pa.Array, users: Ints) -> GroupLabels:
    encoded = values.dictionary_encode()
    return GroupLabels(users, integers(encoded.indices), tuple(encoded.dictionary.to_pylist()))


def _pooled(truth: GroupLabels) -> GroupLabels:
    """Pool the rare groups. A pool that is still too small is left out, as it would only blur the rest."""
    largest = np.argsort(-truth.sizes, kind="stable")[:MAX_GROUPS]
    pooled = truth.only(largest[truth.sizes[largest] >= MIN_GROUP].tolist())
    common = pooled.names[:-1]
    if (rare := pooled.labels == len(common)).sum() >= MIN_GROUP:
        return replace(pooled, pooled_groups=len(truth.names) - len(common))
    return GroupLabels(truth.users[~rare], pooled.labels[~rare], common, left_out=int(rare.sum()))
