"""Observe the sampled users once, and attack each sensitive attribute."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement
from auditor.core.threads import one_thread
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.sampler import sampler_of
from auditor.traces.attacks.sensitive_attribute.ambiguity import with_ambiguity
from auditor.traces.attacks.sensitive_attribute.candidates import Candidate, candidates
from auditor.traces.attacks.sensitive_attribute.events_seen import by_events_seen
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.grouping import attack_grouping, is_given_away
from auditor.traces.attacks.sensitive_attribute.groups import Attribute, GroupLabels, attribute_of
from auditor.traces.attacks.sensitive_attribute.observations import observe
from auditor.traces.attacks.sensitive_attribute.result import (
    NAME,
    measurement_of,
    nothing_to_go_on,
    too_few_users,
    with_notes,
)
from auditor.traces.attacks.sensitive_attribute.scoring import FEWER_REPEATS, cross_validate
from auditor.traces.attacks.sensitive_attribute.search import (
    choose,
    entries_each,
    exposed_rare_groups,
    telling_features,
)
from auditor.traces.attacks.sensitive_attribute.sources import all_present, feature_sets, sources_of
from auditor.traces.attacks.sensitive_attribute.strategies import Sources
from auditor.traces.attacks.sensitive_attribute.worst_off import GroupExposure, exposures
from auditor.traces.trace import Trace, basis_of

NEEDS_ATTRIBUTES = "The target names no sensitive attribute. List their columns under `sensitive`."
NEEDS_USERS = "No event has a user, so guesses cannot be scored. Name the column of user ids under `user`."


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    """Return one measurement for each sensitive attribute."""
    if not trace.target.sensitive:
        return [Measurement(attack=NAME, missing=NEEDS_ATTRIBUTES)]
    if not trace.users:
        return [Measurement(attack=NAME, subject=s, missing=NEEDS_USERS) for s in trace.target.sensitive]
    sampler = sampler_of(trace, settings.seed)
    cohort = sampler.cohort()
    units = np.unique(np.concatenate([integers(known["unit"]) for known in cohort.groups.values()]))
    attributes = {name: attribute_of(known, units) for name, known in cohort.groups.items()}
    if not trace.tables:
        return [
            nothing_to_go_on(name, each.groupings[-1], "by_construction") for name, each in attributes.items()
        ]
    if not len(units):
        return [too_few_users(name, each.groupings[-1]) for name, each in attributes.items()]
    seen = observe(trace, sampler, units)
    counts = sparse.hstack(list(seen.rows.values()), format="csr") if seen.rows else None
    sources = sources_of(seen, settings.rng(NAME, "features"))
    unsolved = [
        truth
        for name, attribute in attributes.items()
        for truth in attribute.groupings
        if len(truth.names) > 1 and not is_given_away(sources, truth, settings.rng(NAME, name, "profile"))
    ]
    settings.progress("Searching for telling pairs of rows")
    families = candidates(seen) if unsolved else []
    chosen = dict(zip(unsolved, choose(families, unsolved, settings.rng(NAME, "search")), strict=True))
    is_partial = any(family.cost > entries_each(families) for family in families)
    found, truths = {}, {}
    for name, attribute in attributes.items():
        settings.progress(f"Inferring {name}")
        measurement, truths[name] = _attack(name, attribute, counts, sources, chosen, cohort.rate, settings)
        if not measurement.strategies and not measurement.doubt:
            measurement = measurement.model_copy(update={"basis": basis_of(trace.tables.values())})
        found[name] = with_notes(measurement, truths[name], seen, cohort.rate, partial_search=is_partial)
    if settings.brief:
        return list(found.values())
    for name, curve in by_events_seen(seen, truths, settings).items():
        found[name] = found[name].model_copy(update={"curves": {"balanced_accuracy": curve}})
    settings.progress("Measuring the ambiguity of rows")
    frames = {name: truth.grouping(trace.engine, trace.groups[name]) for name, truth in truths.items()}
    return with_ambiguity(trace, found, frames, settings.seed)


def _attack(
    name: str,
    attribute: Attribute,
    counts: Matrix | None,
    sources: Sources,
    chosen: Mapping[GroupLabels, Sequence[Candidate]],
    rate: float,
    settings: Settings,
) -> tuple[Measurement, GroupLabels]:
    """Attack each grouping of an attribute, and return the measurement with the most exposed grouping."""
    rng, last = settings.rng(NAME, name), attribute.groupings[-1]
    groupings = [truth for truth in attribute.groupings if truth.outside_commonest >= MIN_SCORED] or [last]
    if len(last.names) < 2 and groupings == [last]:
        return too_few_users(name, last), last
    present = all_present(sources) if any(truth in chosen for truth in groupings) else None
    results = []
    for truth in groupings:
        families = [[candidate.build(None)] for candidate in chosen.get(truth, ())]
        families += [[telling_features(present, truth)]] if present is not None else []
        everything: Sources = {**sources, "patterns": feature_sets(rng, *families)}
        if result := attack_grouping(counts, everything, truth, rate, len(groupings), rng):
            results.append(result)
    if not results:
        return nothing_to_go_on(name, last, "measured"), last
    rare = [] if present is None else _rare_groups(attribute, present, sources, rng)
    results.sort(key=lambda result: -(result.advantage.value or 0))
    patterns = [
        candidate.description for candidate in chosen.get(results[0].truth, ()) if len(candidate.channels) > 1
    ]
    return measurement_of(name, results, rare, patterns, rate, rng, brief=settings.brief), results[0].truth


def _rare_groups(
    attribute: Attribute, present: Matrix, sources: Sources, rng: np.random.Generator
) -> list[GroupExposure]:
    """Attack the pooled groups that some feature gives away, each on its own, lest the pool hide them."""
    if (truth := exposed_rare_groups(present, attribute)) is None:
        return []
    everything: Sources = {**sources, "patterns": feature_sets(rng, [telling_features(present, truth)])}
    *_, fullest = cross_validate(None, everything, truth, rng, repeats=FEWER_REPEATS).values()
    return exposures(fullest, truth, rng, is_significant=True)[: len(truth.names) - 1]
