"""What the users outside the sample teach about the rows that are too rare to learn within it.

Each such row is labelled with the group that reads it most for its size, and by how much. The labels are then
features of the sampled users, whose own groups played no part in them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from auditor.stats.intervals import Ints
from auditor.traces.attacks.sampling.arrays import index_in_sorted, integers
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.attacks.sensitive_attribute.features import Matrix, tally
from auditor.traces.attacks.sensitive_attribute.scorers import PRIOR_READERS
from auditor.traces.segments import run_starts

if TYPE_CHECKING:
    from auditor.traces.engines import Frame
    from auditor.traces.trace import Trace

RARE_READS = 20
"""A row that the sample reads more often is learnt from the sample."""
MAX_GROUPS = 100
"""Only the largest groups label rows, which bounds what is collected."""
STEPS_PER_NAT = 4
"""How finely a row's log ratio is rounded."""
MAX_STEP = 63


def tallies_of_rare_rows(trace: Trace, sampler: Sampler, groups: Frame, units: Ints) -> list[Matrix]:
    """Tally the labels of the rare rows that each of these units read. `groups` has user and group."""
    engine, found = trace.engine, []
    with engine.scope():
        outsiders = groups.join(engine.from_arrow(sampler.cohort().users), on="user", how="anti")
        sizes = engine.aggregate(outsiders, ["group"], {"size": "count(*)"})
        largest = engine.collect(sizes.sort("size", "group", descending=True).head(MAX_GROUPS))
        if len(largest) < 2:
            return []
        numbered = pa.table({"group": largest["group"], "label": np.arange(len(largest))})
        labels = engine.cache(outsiders.join(engine.from_arrow(numbered), on="group").select("user", "label"))
        for name, table in trace.dynamic.items():
            if table.spec.hides_rows or table.verified or name not in sampler.tables:
                continue
            sample = sampler.accesses(name, table)
            user = index_in_sorted(units, sample.unit)
            rows, reads = np.unique(sample.row[user >= 0], return_counts=True)
            if not np.any(reads <= RARE_READS):
                continue
            rare = engine.from_arrow(pa.table({"row": rows[reads <= RARE_READS]}))
            pairs = table.accesses.select("user", "row").join(rare, on="row").unique().join(labels, on="user")
            cells = engine.collect(engine.aggregate(pairs, ["row", "label"], {"readers": "count(*)"}))
            rows, codes = _labelled_rows(cells, integers(largest["size"]))
            place = np.where(user >= 0, index_in_sorted(rows, sample.row), -1)
            found.append(tally(user[place >= 0], codes[place[place >= 0]], None, len(units)))
    return found


def _labelled_rows(cells: pa.Table, sizes: Ints) -> tuple[Ints, Ints]:
    """Return the rows in ascending order, and a code for each one's likeliest group and its log ratio."""
    row, label, readers = (integers(cells[name]) for name in ("row", "label", "readers"))
    which = np.unique(row, return_inverse=True)[1]
    share, total = sizes[label] / sizes.sum(), np.bincount(which, readers)[which]
    log_ratio = np.log((readers / share + PRIOR_READERS) / (total + PRIOR_READERS))
    order = np.lexsort((label, -log_ratio, row))
    best = order[run_starts(row[order])]
    step = np.clip(np.round(STEPS_PER_NAT * log_ratio[best]), 0, MAX_STEP).astype(np.int64)
    return row[best], label[best] * (MAX_STEP + 1) + step
