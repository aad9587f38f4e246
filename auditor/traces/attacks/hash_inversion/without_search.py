"""Measure the tables that need no search: dropped, protected or constant ones, or one row for each value."""

import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Strategy
from auditor.traces.attacks.hash_inversion.exposed_users import EXPOSED_USERS, readers_of_rare
from auditor.traces.attacks.hash_inversion.ground_truth import ground_truth_of
from auditor.traces.attacks.hash_inversion.notes import NEEDS_PRIOR, NOT_VALUES, notes
from auditor.traces.attacks.hash_inversion.result import NAME, is_keyed
from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import TableAccesses, Trace


def hides_values(trace: Trace, table: TableAccesses) -> bool:
    """Tell whether the trace holds the table's rows after a hash, and so none of its values."""
    return table.spec.hash is not None and not trace.target.raw


def facts_of(trace: Trace, name: str) -> Facts:
    """Return what the report says of a table, whatever the attack finds."""
    table = trace.tables[name]
    counted = table_stats(trace, table)
    return {
        "scheme": table.spec.hash.scheme if table.spec.hash else None,
        "keyed": is_keyed(table),
        "protected": table.spec.hides_rows or table.verified,
        "values": None if hides_values(trace, table) or table.spec.physical else counted.values,
        "rows": counted.rows,
        "accesses": counted.accesses,
        "periods": table.periods,
    }


def measure_without_search(trace: Trace, sampler: Sampler, name: str) -> Measurement | None:
    """Return the table's measurement if it follows from what the table is, and None if it needs an attack."""
    nothing = {"advantage": Metric(value=0.0), EXPOSED_USERS: Metric(value=0)}
    if (table := trace.tables.get(name)) is None:
        return Measurement(
            attack=NAME, subject=name, metrics=nothing, facts={"dropped": True}, basis="by_construction"
        )
    counted, facts, is_hidden = table_stats(trace, table), facts_of(trace, name), hides_values(trace, table)
    if table.verified:
        return Measurement(attack=NAME, subject=name, metrics=nothing, facts=facts, basis="verified")
    if table.spec.physical:
        return Measurement(attack=NAME, subject=name, missing=NOT_VALUES, facts=facts)
    commonest = Metric(
        value=counted.commonest / counted.accesses if counted.accesses and not is_hidden else None
    )
    if counted.rows <= 1 or counted.values <= 1:
        return _by_construction(name, nothing | {"top1": commonest}, commonest, facts)
    if is_hidden and table.prior is None:
        return Measurement(attack=NAME, subject=name, missing=NEEDS_PRIOR, facts=facts)
    if counted.rows == counted.values and not is_keyed(table) and not is_hidden:
        certain = dict.fromkeys(("advantage", "top1", "top5"), Metric(value=1.0))
        exposed = trace.cache.call(_exposed_outright, sampler, name, table)
        return _by_construction(name, certain | {EXPOSED_USERS: exposed}, commonest, facts)
    return None


def _exposed_outright(sampler: Sampler, name: str, table: TableAccesses) -> Metric:
    truth = ground_truth_of(sampler, name, table, hides_values=False)
    return readers_of_rare(truth, np.ones(len(truth.row), bool))


def _by_construction(name: str, metrics: Metrics, commonest: Metric, facts: Facts) -> Measurement:
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=metrics,
        strategies={"known_hash": Strategy(metrics=metrics)},
        strongest="known_hash",
        baseline={"top1": commonest},
        facts=facts,
        notes=tuple(notes(facts)),
        basis="by_construction",
    )
