"""Treat the tables that encode one feature as one table, whose rows are tuples of theirs.

Where several columns are fused into a table with a secret hash, the slot of each read joins the tuple too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement, Metric, Strategy
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable
from auditor.traces.attacks.hash_inversion.exposed_users import EXPOSED_USERS
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.hash_inversion.raw_values import invert
from auditor.traces.attacks.hash_inversion.result import Inversion, Subject
from auditor.traces.attacks.sampling.arrays import joint_codes

TOGETHER = "Tables that encode one feature were also inverted together."
BY_SLOT = (
    "The reads of each column that feeds a shared table were also told apart by their place in the query."
)


def invert_jointly(
    members: Sequence[Subject],
    results: Mapping[Subject, Inversion],
    covariates: Sequence[DecodedTable],
    limit: int,
    settings: Settings,
) -> Inversion | None:
    """Attack a feature's tables as one; None if that is no different from attacking the one that it has."""
    secret = [member for member in members if not results[member].knows_hash]
    known = [each.decoded for each, result in results.items() if result.known_hash and result.knows_hash]
    if secret and members[0].truth.has_slots:
        slots = settings.cache.call(_slots_of, members[0])
        members, known = [*members, slots], [slots.decoded, *known]
    if len(members) < 2:
        return None
    subject = settings.cache.call(_joint_subject, tuple(members), keyed=bool(secret))
    result = invert([subject], [*known, *covariates], limit, settings)[subject]
    # Shifts that hide their keys one by one may show them together, and no such search is made.
    return replace(result, reach=0.0) if any(member.shift_hash for member in secret) else result


def _joint_truth(first: GroundTruth, *others: GroundTruth) -> GroundTruth:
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
    note = TOGETHER if others else BY_SLOT
    update: dict[str, object] = {"notes": (*own.notes, note), "incomplete": joint.doubt}
    if joint.strongest:
        shares = {name: metric for name, metric in joint.metrics.items() if name != EXPOSED_USERS}
        counts = (each.metrics.get(EXPOSED_USERS, Metric()) for each in (own, joint))
        metrics = own.metrics | {
            EXPOSED_USERS: max(counts, key=lambda each: (each.value or 0, each.high or 0))
        }
        update |= {"metrics": metrics, "strategies": {**own.strategies, "joint": Strategy(metrics=shares)}}
        value, high = (
            [getattr(m.metrics["advantage"], end) or 0 for m in (own, joint)] for end in ("value", "high")
        )
        if high[1] > high[0]:
            update["notes"] = tuple(dict.fromkeys((*own.notes, note, *joint.notes)))
        if value[1] >= value[0]:
            update |= {
                "metrics": metrics | shares,
                "strongest": "joint",
                "baseline": joint.baseline,
            }
            update |= {"curves": joint.curves, "facts": own.facts | joint.facts | {"together_with": others}}
    return own.model_copy(update=update)


def _joint_subject(members: Sequence[Subject], *, keyed: bool) -> Subject:
    return Subject(
        name=" and ".join(member.name for member in members),
        truth=_joint_truth(*(member.truth for member in members)),
        keyed=keyed,
        shift_hash=None,
        rotates=keyed and any(member.rotates for member in members),
    )


def _slots_of(subject: Subject) -> Subject:
    """Return the slots of a table's reads as a table of their own, which has no hash."""
    age = subject.truth.age
    slots, totals = np.arange(age.max() + 1), np.bincount(age).astype(float)
    truth = replace(subject.truth, value=age, row=slots, table_row=slots, totals=totals, prior_file=None)
    return Subject(name="the place of the read", truth=truth, keyed=False, shift_hash=None, rotates=False)
