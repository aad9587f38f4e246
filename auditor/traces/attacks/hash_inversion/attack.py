"""Choose and run the strategies that fit each table's hash."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from auditor.core.kinds import Settings
from auditor.core.measurements import Facts, Measurement, Metric
from auditor.core.threads import one_thread
from auditor.traces.attacks.hash_inversion.cooccurrence import MATCHED_ITEMS
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable
from auditor.traces.attacks.hash_inversion.estimate import alone_in_prior
from auditor.traces.attacks.hash_inversion.ground_truth import ground_truth_of
from auditor.traces.attacks.hash_inversion.joint import invert_jointly, with_joint
from auditor.traces.attacks.hash_inversion.notes import needs_raw_values
from auditor.traces.attacks.hash_inversion.outcomes import key_effort, shift_hash_of
from auditor.traces.attacks.hash_inversion.raw_values import LITTLE_LEFT, USEFUL_DECODING, invert
from auditor.traces.attacks.hash_inversion.recorded_rows import invert_rows, invert_rows_jointly
from auditor.traces.attacks.hash_inversion.result import (
    NAME,
    Inversion,
    Subject,
    inversion_measurement,
    is_keyed,
)
from auditor.traces.attacks.hash_inversion.shift import MIN_TRIALS, TRIALS
from auditor.traces.attacks.hash_inversion.splits import splits_of
from auditor.traces.attacks.hash_inversion.without_search import (
    facts_of,
    hides_values,
    measure_without_search,
)
from auditor.traces.attacks.sampling.sampler import Sampler, sampler_of
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import TableAccesses, Trace

FULLY_MATCHED_TABLES = 3
"""More keyed tables than this share the time that these would take."""


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    """Return one measurement for each table."""
    # The steps below do not depend on `brief`, so that full runs and reruns share them.
    brief, settings = settings.brief, replace(settings, brief=False, cache=trace.cache)
    keyed = sum(map(is_keyed, trace.dynamic.values()))
    effort = min(1, FULLY_MATCHED_TABLES / max(keyed, 1))
    limit = round(MATCHED_ITEMS * effort**0.5)
    sampler, call = sampler_of(trace, settings.seed), trace.cache.call
    found = {
        name: measurement
        for name in trace.target.tables
        if (measurement := measure_without_search(trace, sampler, name))
    }
    tables = {name: table for name, table in trace.tables.items() if name not in found}
    of_rows = {name: table for name, table in tables.items() if hides_values(trace, table)}
    subjects = {name: call(_subject, sampler, name, tables[name]) for name in tables if name not in of_rows}
    public = {
        name: subjects[name].decoded if name in subjects else call(_public_rows, sampler, name, table)
        for name, table in trace.tables.items()
        if tables and _shows_public_rows(trace, table)
    }
    covariates = [decoded for name, decoded in public.items() if name not in subjects]
    inverted = invert(list(subjects.values()), covariates, limit, settings)
    results = {name: inverted[subject] for name, subject in subjects.items()}
    for name, table in of_rows.items():
        known = tuple(public.values()) if is_keyed(table) else ()
        results[name] = call(invert_rows, sampler, name, table, known, limit, settings)
    # In a trace of rows, only the matching and the joint estimate can take other tables into account.
    tried_with = {name: {name, *(() if results[name].knows_hash else public)} for name in of_rows}
    for name, result in results.items():
        if name in subjects and not brief:
            result = replace(
                result, accesses_to_key=_accesses_to_key(subjects[name], result, effort, settings)
            )
        rng = settings.rng(NAME, name)
        found[name] = inversion_measurement(name, result, facts_of(trace, name), rng, brief=brief)
    for names in _features(trace, results):
        if of_rows.keys() & set(names):
            members, reads = [tables[n] for n in names], table_stats(trace, tables[names[0]]).accesses
            joint = invert_rows_jointly(members, [results[n] for n in names], reads, settings)
        else:
            joint = invert_jointly([subjects[name] for name in names], inverted, covariates, limit, settings)
        if joint:
            facts: Facts = {"periods": max(tables[name].periods for name in names)}
            together = inversion_measurement(names[0], joint, facts, settings.rng(NAME, *names), brief=brief)
            found |= {name: with_joint(found[name], together, names) for name in names}
            tried_with |= {name: tried_with[name] | set(names) for name in names if name in of_rows}
    decodable = [n for n, each in results.items() if each.knows_hash or each.advantage >= USEFUL_DECODING]
    for name, tried in tried_with.items():
        if untried := [other for other in (*public, *decodable) if other not in tried]:
            found[name] = found[name].model_copy(update={"incomplete": needs_raw_values(untried[0])})
    return [found[name] for name in trace.target.tables]


def _subject(sampler: Sampler, name: str, table: TableAccesses) -> Subject:
    values = sampler.accesses(name, table).values
    return Subject(
        name=name,
        truth=ground_truth_of(sampler, name, table, hides_values=False),
        keyed=is_keyed(table),
        shift_hash=shift_hash_of(table, values),
        rotates=table.periods > 1,
        alone_in_prior=alone_in_prior(table, values) if table.prior and table.spec.hash else None,
    )


def _public_rows(sampler: Sampler, name: str, table: TableAccesses) -> DecodedTable:
    return DecodedTable(name, ground_truth_of(sampler, name, table, hides_values=True))


def _shows_public_rows(trace: Trace, table: TableAccesses) -> bool:
    """Tell whether the observer sees several rows of a table, and can work out the row of any value."""
    if table.spec.protection != "none" or table.verified or is_keyed(table):
        return False
    return table_stats(trace, table).rows > 1


def _features(trace: Trace, results: Mapping[str, Inversion]) -> Iterator[list[str]]:
    """Yield the attacked tables of each feature, unless one of them gives it away alone."""
    for feature in trace.target.features():
        names = [name for name in feature if name in results and results[name].known_hash]
        alone = (replace(results[name], context=None).advantage for name in names)
        if names and max(alone) < LITTLE_LEFT:
            yield names


def _accesses_to_key(
    subject: Subject, result: Inversion, effort: float, settings: Settings
) -> dict[str, Metric]:
    if subject.shift_hash is None or result.known_hash is None:
        return {}
    knowledge = splits_of(subject.truth, settings, repeats=1)[0].knowledge
    key, rng = subject.shift_hash.key(subject.truth.table_row), settings.rng(NAME, subject.name, "effort")
    return key_effort(
        knowledge, subject.shift_hash, key, result.keyless, rng, max(round(TRIALS * effort), MIN_TRIALS)
    )
