"""Treat the tables that encode one feature as one table, whose rows are tuples of theirs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from auditor.core.measurements import Measurement, Strategy
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.sampling.arrays import joint_codes


def joint_truth(first: GroundTruth, *others: GroundTruth) -> GroundTruth:
    """Return the truth about the accesses of the first table that every other table has a partner for."""
    partners = [first.aligned_with(other) for other in others]
    kept = np.flatnonzero(np.min(partners, axis=0) >= 0)
    parts = list(zip((first, *others), (kept, *(partner[kept] for partner in partners)), strict=True))
    value = joint_codes(*(truth.value[accesses] for truth, accesses in parts))
    example = np.unique(value, return_index=True)[1]
    members = [truth.value[accesses[example]] for truth, accesses in parts]
    row = joint_codes(*(truth.row[member] for (truth, _), member in zip(parts, members, strict=True)))
    # Where the first table's value decides the tuple, as under a double hash, its counts hold for the tuple.
    is_same = len(np.unique(members[0])) == len(example)
    return replace(
        first,
        totals=first.totals[members[0]] if is_same else np.bincount(value).astype(float),
        table_row=row,
        row=row,
        prior_file=first.prior_file[members[0]] if is_same and first.prior_file is not None else None,
        unit=first.unit[kept],
        event=first.event[kept],
        age=first.age[kept],
        query=first.query[kept],
        time=None if first.time is None else first.time[kept],
        value=value,
        attacked=np.all([truth.attacked[accesses] for truth, accesses in parts], axis=0),
    )


def with_joint(own: Measurement, joint: Measurement, names: Sequence[str]) -> Measurement:
    """Add the attack on all tables of a feature to the measurement of one of them."""
    others = ", ".join(f"“{name}”" for name in names if name != own.subject)
    note = f"The table encodes one feature with {others}, so their rows were also inverted together."
    update: dict[str, object] = {"notes": (*own.notes, note), "incomplete": joint.doubt}
    if joint.strongest:
        update["strategies"] = {**own.strategies, "joint": Strategy(metrics=joint.metrics)}
        value, high = (
            [getattr(m.metrics["advantage"], end) or 0 for m in (own, joint)] for end in ("value", "high")
        )
        if high[1] > high[0]:
            update["notes"] = tuple(dict.fromkeys((*own.notes, note, *joint.notes)))
        if value[1] >= value[0]:
            update |= {
                "metrics": own.metrics | joint.metrics,
                "strongest": "joint",
                "baseline": joint.baseline,
            }
            update |= {"curves": joint.curves, "facts": own.facts | joint.facts | {"together_with": others}}
    return own.model_copy(update=update)
