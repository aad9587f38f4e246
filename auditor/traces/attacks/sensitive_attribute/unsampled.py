"""What the users outside the sample teach about the rows that are too rare to learn within it.

Each such row is labelled with the group that reads it most for its size, and by how much. The labels are then
features of the sampled users, whose own groups played no part in them. The engine does all of the counting.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
import pyarrow as pa

from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.attacks.sensitive_attribute.features import Matrix, counts_by_user
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.scorers import PRIOR_READERS
from auditor.traces.engines import count_lines, distinct

if TYPE_CHECKING:
    from auditor.traces.engines import Engine, Frame
    from auditor.traces.trace import Trace

RARE_READERS = 20
"""A row that more of the sampled users read is learnt from the sample."""
MAX_GROUPS = 100
"""Only the largest groups label rows."""
STEPS_PER_NAT = 4
"""How finely a row's log ratio is rounded."""


def tallies_of_rare_rows(trace: Trace, sampler: Sampler, groups: Frame, seen: ObservedUsers) -> list[Matrix]:
    """Tally the labels of the rare rows that each sampled user read. `groups` has user and group."""
    engine, found = trace.engine, []
    with engine.scope():
        outsiders = groups.join(engine.from_arrow(sampler.cohort().users), on="user", how="anti")
        sizes = engine.aggregate(outsiders, ["group"], {"size": "count(*)"})
        largest = engine.collect(sizes.sort("size", "group", descending=True).head(MAX_GROUPS))
        if len(largest) < 2:
            return []
        shares = integers(largest["size"]) / integers(largest["size"]).sum()
        numbered = pa.table({"group": largest["group"], "label": np.arange(len(largest)), "share": shares})
        labels = engine.cache(outsiders.join(engine.from_arrow(numbered), on="group").drop("group"))
        for name in seen.queries.accesses:
            if trace.dynamic[name].verified:
                continue
            with engine.scope():
                accesses = trace.dynamic[name].accesses.select("user", "row")
                own = engine.cache(distinct(engine, sampler.of_cohort(accesses), ["unit", "row"]))
                readers = engine.aggregate(own, ["row"], {"readers": "count(*)"})
                rare = engine.cache(readers.filter(nw.col("readers") <= RARE_READERS).select("row"))
                if not count_lines(engine, rare):
                    continue
                pairs = distinct(engine, accesses.join(rare, on="row"), ["user", "row"])
                coded = own.join(_row_codes(engine, pairs.join(labels, on="user")), on="row")
                cells = engine.collect(engine.aggregate(coded, ["unit", "code"], {"rows": "count(*)"}))
            unit, code, rows = map(integers, cells.columns)
            user = seen.user_of[unit]
            found.append(counts_by_user(user[user >= 0], code[user >= 0], rows[user >= 0], seen.users))
    return found


def _row_codes(engine: Engine, pairs: Frame) -> Frame:
    """Return row, code: a number for each row's likeliest group and its rounded log ratio."""
    cells = engine.aggregate(pairs, ["row", "label", "share"], {"readers": "count(*)"})
    ratio = (
        f"(readers / share + {PRIOR_READERS}) / (sum(readers) OVER (PARTITION BY `row`) + {PRIOR_READERS})"
    )
    step = f"cast(floor({STEPS_PER_NAT} * ln({ratio}) + 0.5) AS bigint)"
    coded = engine.compute(cells, {"code": f"{step} * {MAX_GROUPS} + label"})
    return engine.aggregate(coded, ["row"], {"code": "max(code)"})
