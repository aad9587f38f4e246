"""Observe the sampled users once, and attack each sensitive attribute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement
from auditor.core.threads import one_thread
from auditor.stats.intervals import MIN_SCORED, Ints
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.sampler import Sampler, sampler_of
from auditor.traces.attacks.sensitive_attribute.ambiguity import with_ambiguity
from auditor.traces.attacks.sensitive_attribute.candidates import Candidate, candidates
from auditor.traces.attacks.sensitive_attribute.events_seen import by_events_seen
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.grouping import GroupingResult, attack_grouping, is_given_away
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
from auditor.traces.attacks.sensitive_attribute.unsampled import tallies_of_rare_rows
from auditor.traces.attacks.sensitive_attribute.worst_off import GroupExposure, exposures
from auditor.traces.trace import Trace, basis_of

NEEDS_ATTRIBUTES = "The target names no sensitive attribute. List their columns under `sensitive`."
NEEDS_USERS = "No event has a user, so guesses cannot be scored. Name the column of user ids under `user`."
CLEAR_LEAK = 0.3
"""With this advantage on the sample alone, no further scan of the whole trace is made."""


@dataclass(frozen=True)
class _Evidence:
    """What the attacks on all attributes share."""

    trace: Trace
    sampler: Sampler
    units: Ints
    counts: Matrix | None
    """Each user's reads of each row of the open dynamic tables."""
    sources: Sources
    chosen: Mapping[GroupLabels, Sequence[Candidate]]
    """What the search found, for each grouping that the static rows do not give away."""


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
    is_partial = max((family.cost for family in families), default=0) > entries_each(families)
    evidence = _Evidence(trace, sampler, units, counts, sources, chosen)
    found, truths = {}, {}
    for name, attribute in attributes.items():
        settings.progress(f"Inferring {name}")
        measurement, truths[name] = _attack(name, attribute, evidence, settings)
        found[name] = with_notes(measurement, truths[name], seen, cohort.rate, partial_search=is_partial)
    if settings.brief:
        return list(found.values())
    for name, curve in by_events_seen(seen, truths, settings).items():
        found[name] = found[name].model_copy(update={"curves": {"balanced_accuracy": curve}})
    settings.progress("Measuring the ambiguity of rows")
    frames = {name: truth.grouping(trace.engine, trace.groups[name]) for name, truth in truths.items()}
    return with_ambiguity(trace, found, frames, settings.seed)


def _attack(
    name: str, attribute: Attribute, evidence: _Evidence, settings: Settings
) -> tuple[Measurement, GroupLabels]:
    """Attack each grouping of an attribute, and return the measurement with the most exposed grouping."""
    rng, last = settings.rng(NAME, name), attribute.groupings[-1]
    groupings = [truth for truth in attribute.groupings if truth.outside_commonest >= MIN_SCORED] or [last]
    if len(groupings[0].names) < 2:
        return too_few_users(name, last), last
    is_searched = any(truth in evidence.chosen for truth in groupings)
    present = all_present(evidence.sources) if is_searched else None
    tried = (_attack_in_depth(name, truth, len(groupings), present, evidence, rng) for truth in groupings)
    if not (results := sorted(filter(None, tried), key=lambda result: -(result.advantage.value or 0))):
        return nothing_to_go_on(name, last, basis_of(evidence.trace.tables.values())), last
    rare = [] if present is None else _rare_groups(attribute, present, evidence.sources, rng)
    truth, rate = results[0].truth, evidence.sampler.cohort().rate
    pairs = [family.description for family in evidence.chosen.get(truth, ()) if len(family.channels) > 1]
    return measurement_of(name, results, rare, pairs, rate, rng, brief=settings.brief), truth


def _attack_in_depth(
    name: str,
    truth: GroupLabels,
    choices: int,
    present: Matrix | None,
    evidence: _Evidence,
    rng: np.random.Generator,
) -> GroupingResult | None:
    """Attack one grouping with the patterns found and, short of a clear leak, the unsampled users."""
    trace, rate = evidence.trace, evidence.sampler.cohort().rate
    families = [[family.build(None)] for family in evidence.chosen.get(truth, ())]
    patterns = feature_sets(rng, *families, [] if present is None else [telling_features(present, truth)])
    result = attack_grouping(
        evidence.counts, {**evidence.sources, "patterns": patterns}, truth, rate, choices, rng
    )
    if rate == 1 or evidence.counts is None or (result and (result.advantage.low or 0) > CLEAR_LEAK):
        return result
    groups = truth.grouping(trace.engine, trace.groups[name])
    if not (
        taught := feature_sets(rng, tallies_of_rare_rows(trace, evidence.sampler, groups, evidence.units))
    ):
        return result
    everything: Sources = {**evidence.sources, "patterns": [*patterns, *taught]}
    return attack_grouping(evidence.counts, everything, truth, rate, choices, rng)


def _rare_groups(
    attribute: Attribute, present: Matrix, sources: Sources, rng: np.random.Generator
) -> list[GroupExposure]:
    """Attack the pooled groups that some feature gives away, each on its own, lest the pool hide them."""
    if (truth := exposed_rare_groups(present, attribute)) is None:
        return []
    everything: Sources = {**sources, "patterns": feature_sets(rng, [telling_features(present, truth)])}
    *_, fullest = cross_validate(None, everything, truth, rng, repeats=FEWER_REPEATS).values()
    return exposures(fullest, truth, rng, is_significant=True)[: len(truth.names) - 1]
