"""Choose and run the strategies that fit each table's hash."""

from dataclasses import replace
from functools import partial

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Strategy
from auditor.core.threads import one_thread
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.estimate import estimate, within_ceiling
from auditor.traces.attacks.hash_inversion.ground_truth import (
    GroundTruth,
    TruthSplit,
    ground_truth_of,
    random_split,
)
from auditor.traces.attacks.hash_inversion.matching import match
from auditor.traces.attacks.hash_inversion.notes import NEEDS_PRIOR, notes, too_few
from auditor.traces.attacks.hash_inversion.outcomes import (
    REPEATS,
    ShiftHash,
    count_outcomes,
    key_effort,
    known_hash_outcomes,
    shift_hash_of,
)
from auditor.traces.attacks.hash_inversion.result import NAME, Inversion, measurement_of
from auditor.traces.attacks.sampling import Sampler, sampler_of
from auditor.traces.table_stats import count_totals
from auditor.traces.trace import TableAccesses, Trace

MATCHED_ITEMS = 2000
"""The commonest rows and values that co-occurrence matches."""
FULLY_MATCHED_TABLES = 3
"""More keyed tables than this share the time that these would take."""


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    """Return one measurement for each table."""
    if not trace.tables:
        return [Measurement(attack=NAME, missing="The model reads no table.", applies=False)]
    keyed = sum(_is_keyed(table) for table in trace.dynamic.values())
    limit = round(MATCHED_ITEMS * min(1, (FULLY_MATCHED_TABLES / max(keyed, 1)) ** 0.5))
    sampler, found = sampler_of(trace, settings.seed), []
    for name, table in trace.tables.items():
        # A mitigation leaves most tables as they were, and their results with them. A full result
        # also serves a brief rerun.
        hides_values, full = (
            table.spec.hash is not None and not trace.target.raw,
            replace(settings, brief=False),
        )
        has_full = trace.cache.has(_table, sampler, name, table, hides_values, limit, full)
        found.append(
            trace.cache.call(
                _table, sampler, name, table, hides_values, limit, full if has_full else settings
            )
        )
    return found


def _is_keyed(table: TableAccesses) -> bool:
    return table.spec.hash is not None and table.spec.hash.keyed


def _table(
    sampler: Sampler, name: str, table: TableAccesses, hides_values: bool, limit: int, settings: Settings
) -> Measurement:
    """Attack one table."""
    spec, rng = table.spec, settings.rng(NAME, name)
    counted = sampler.cache.call(count_totals, sampler.engine, table)
    values, rows, accesses = counted.values, counted.rows, counted.accesses
    facts: Facts = {
        "scheme": spec.hash.scheme if spec.hash else None,
        "keyed": _is_keyed(table),
        "protected": spec.protection != "none",
        "values": None if hides_values else values,
        "rows": rows,
        "accesses": accesses,
        "periods": table.periods,
    }
    commonest = Metric(value=counted.commonest / accesses if accesses and not hides_values else None)
    if rows <= 1 or values <= 1:
        return _certain(name, {"advantage": Metric(value=0.0), "top1": commonest}, commonest, facts)
    if hides_values and table.prior is None:
        return Measurement(attack=NAME, subject=name, missing=NEEDS_PRIOR, facts=facts)
    if rows == values and not _is_keyed(table) and not hides_values:
        return _certain(
            name, dict.fromkeys(("advantage", "top1", "top5"), Metric(value=1.0)), commonest, facts
        )
    settings.progress(f"Inverting the hash of {name}")
    result = (_of_rows if hides_values else _of_values)(sampler, name, table, limit, settings)
    return measurement_of(name, result, facts, rng, brief=settings.brief)


def _certain(name: str, metrics: Metrics, commonest: Metric, facts: Facts) -> Measurement:
    """Return figures that need no estimate, as each row has one value or there is only one row."""
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=metrics,
        strategies={"known_hash": Strategy(metrics=metrics)},
        strongest="known_hash",
        baseline={"top1": commonest},
        facts=facts,
        notes=tuple(notes(facts)),
    )


def _of_values(
    sampler: Sampler, name: str, table: TableAccesses, limit: int, settings: Settings
) -> Inversion:
    """Attack a table whose raw values the trace holds."""
    truth, rng = ground_truth_of(sampler, table), partial(settings.rng, NAME, name)
    splits = [random_split(truth, rng("split", repeat)) for repeat in range(REPEATS)]
    facts = _sampling_facts(truth) | {"prior": "learnt" if truth.prior_file is None else "file"}
    if not all(split.scored.any() and split.knowledge.prior.any() for split in splits):
        return Inversion(known_hash=None, facts=facts, doubt=too_few(truth.split_by))
    enough = np.median([split.informative_units() for split in splits]) >= MIN_SCORED
    result = Inversion(
        known_hash=known_hash_outcomes(splits, rng("known_hash")),
        rotates=table.periods > 1,
        facts=facts,
        doubt=None if enough else too_few(truth.split_by),
    )
    if not _is_keyed(table):
        return result
    shift_hash = shift_hash_of(table, truth.values)
    result = replace(result, keyless=count_outcomes(splits, shift_hash, rng("counts")))
    if not result.has_key:
        result = _with_matching(result, splits, shift_hash, limit, rng("cooccurrence"))
    if shift_hash and not settings.brief:
        key = shift_hash.key(truth.table_row)
        effort = key_effort(splits[0].knowledge, shift_hash, key, result.keyless, rng("effort"))
        result = replace(result, accesses_to_key=effort)
    return result


def _of_rows(sampler: Sampler, name: str, table: TableAccesses, limit: int, settings: Settings) -> Inversion:
    """Attack a table of which the trace holds only hashed rows."""
    rng = partial(settings.rng, NAME, name)
    truth = ground_truth_of(sampler, table, hides_values=True) if _is_keyed(table) else None
    try:
        found = estimate(table, truth, rng("estimate"))
    except ValueError as error:
        raise InputError(Problem(str(error), key=("tables", name, "prior"))) from None
    result = Inversion(
        known_hash=found.known_hash,
        keyless=found.keyless,
        rotates=table.periods > 1,
        estimated=True,
        simulated=found.simulated,
        facts={"prior": "file", "estimate": True, "simulated": found.simulated},
        doubt=found.doubt,
    )
    if truth and not result.has_key:
        splits = [random_split(truth, rng("split", repeat)) for repeat in range(REPEATS)]
        if all(split.scored.any() and split.known.any() for split in splits):
            result = replace(result, facts=result.facts | _sampling_facts(truth))
            result = _with_matching(result, splits, None, limit, rng("cooccurrence"))
    if found.shift_hash and found.key is not None and not settings.brief:
        effort = key_effort(found.knowledge, found.shift_hash, found.key, found.keyless, rng("effort"))
        result = replace(result, accesses_to_key=effort)
    return result


def _sampling_facts(truth: GroundTruth) -> Facts:
    share = 1.0 if truth.complete else float(truth.count.sum() / truth.totals.sum())
    return {"split_by": truth.split_by, "sampled_share": share}


def _with_matching(
    result: Inversion,
    splits: list[TruthSplit],
    shift_hash: ShiftHash | None,
    limit: int,
    rng: np.random.Generator,
) -> Inversion:
    """Add the co-occurrence strategy, where the observer sees accesses together."""
    truth = splits[0].truth
    cut_short = not truth.complete or (shift_hash is not None and shift_hash.size > shift.MAX_SIZE)
    if not (kind := truth.basket_kind()):
        return replace(result, reach=0.0 if cut_short else 1.0)
    matched = match(splits, shift_hash, limit, rng)
    found, hinted = matched.found, matched.hinted
    if result.estimated and result.known_hash:
        found, hinted = (within_ceiling(outcomes, result.known_hash) for outcomes in (found, hinted))
    return replace(
        result,
        keyless={**result.keyless, "cooccurrence": found},
        hinted=hinted,
        reach=0.0 if cut_short else matched.reach,
        facts=result.facts | {"cooccurrence": kind, "timed": truth.time is not None, "matched": limit},
    )
