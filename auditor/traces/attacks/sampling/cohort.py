"""Choose the users whose events come into memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.engines import HASHES, count_lines, seeded_hash

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.io.recorded import Recorded

MAX_USERS = 100_000
MIN_USERS = 2000
"""With fewer users than this in the sample, long histories are thinned instead."""
GROUP_USERS = (30, 1000)
"""The least and the most to which a small group is topped up. With 1,000 it can pass every built-in rule."""
MIN_TOP_UP = 6000
"""Users to share among the groups of one attribute, however long their histories are."""
TOPPED_UP_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class Cohort:
    """The sampled users. In Python a user is a `unit`: their index in the order of a seeded hash of ids."""

    rate: float
    """The sample holds every user whose hash is below this share of all hashes."""
    users: pa.Table
    """user, unit."""
    groups: Mapping[str, pa.Table]
    """For each sensitive attribute: unit, group; sorted by unit, with small groups topped up."""


def draw_cohort(engine: Engine, recorded: Recorded, share: float, seed: int) -> Cohort:
    """Draw about this share of the users, within the limits above, and more from the small groups."""
    users = max(recorded.people.users, 1)
    rate = min(1, MAX_USERS / users, max(share, MIN_USERS / users))
    top_up = max(rate * users, MIN_TOP_UP)
    groups = {name: _members(engine, frame, rate, top_up, seed) for name, frame in recorded.groups.items()}
    everyone = recorded.people.frame.select("user").drop_nulls().unique()
    drawn = seeded_hash(engine, everyone, "user", seed).filter(nw.col("hash") < int(rate * HASHES))
    parts = [engine.collect(drawn), *(members.select(["user", "hash"]) for members in groups.values())]
    chosen = pa.concat_tables(parts, promote_options="permissive").group_by(["user", "hash"]).aggregate([])
    chosen = chosen.sort_by("hash")

    def units(table: pa.Table) -> Ints:
        return np.searchsorted(integers(chosen["hash"]), integers(table["hash"]))

    return Cohort(
        rate,
        pa.table({"user": chosen["user"], "unit": units(chosen)}),
        {name: pa.table({"unit": units(known), "group": known["group"]}) for name, known in groups.items()},
    )


def _members(engine: Engine, groups: Frame, rate: float, top_up: float, seed: int) -> pa.Table:
    """Return user, hash, group for the sampled users. The groups share `top_up` users between them."""
    hashed = seeded_hash(engine, groups, "user", seed)
    if rate < 1:
        sizes = groups.group_by("group").agg(size=nw.len())
        largest = sizes.sort("size", "group", descending=True).head(TOPPED_UP_GROUPS)
        wanted = float(np.clip(top_up / max(count_lines(engine, largest), 1), *GROUP_USERS))
        tops_up = nw.col("hash") / float(HASHES) * nw.col("size") < wanted
        hashed = hashed.join(largest, on="group", how="left")
        hashed = hashed.filter((nw.col("hash") < int(rate * HASHES)) | tops_up)
    return engine.collect(hashed.select("user", "hash", "group")).sort_by("hash")
