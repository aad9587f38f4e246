"""Observe the sampled users once, and attack each sensitive attribute."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement, Metrics
from auditor.core.threads import one_thread
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.sampling.arrays import integers
from auditor.traces.attacks.sampling.sampler import Sampler, sampler_of
from auditor.traces.attacks.sensitive_attribute.ambiguity import with_ambiguity
from auditor.traces.attacks.sensitive_attribute.channels import ENTRIES_AT_ONCE, FeatureFamily
from auditor.traces.attacks.sensitive_attribute.events_seen import by_events_seen
from auditor.traces.attacks.sensitive_attribute.families import (
    Batches,
    basic_families,
    channels_of,
    cut_to_queries,
    further_families,
)
from auditor.traces.attacks.sensitive_attribute.features import FeatureSet, Matrix
from auditor.traces.attacks.sensitive_attribute.grouping import (
    GroupingResult,
    LearntShares,
    attack_grouping,
    is_given_away,
)
from auditor.traces.attacks.sensitive_attribute.groups import Attribute, GroupLabels, attribute_of
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers, observe_users
from auditor.traces.attacks.sensitive_attribute.result import (
    NAME,
    ROTATED_ROWS,
    STOPPED_EARLY,
    TOO_MANY_PAIRS,
    attribute_measurement,
    nothing_to_go_on,
    too_few_users,
    with_ceiling,
    with_notes,
)
from auditor.traces.attacks.sensitive_attribute.scoring import FEWER_REPEATS, cross_validate
from auditor.traces.attacks.sensitive_attribute.search import Patterns, find_patterns
from auditor.traces.attacks.sensitive_attribute.significance import exposed_rare_groups, telling_features
from auditor.traces.attacks.sensitive_attribute.sources import all_present, feature_sets, sources_of
from auditor.traces.attacks.sensitive_attribute.strategies import Sources
from auditor.traces.attacks.sensitive_attribute.unsampled import tallies_of_rare_rows
from auditor.traces.attacks.sensitive_attribute.whole_histories import whole_histories
from auditor.traces.attacks.sensitive_attribute.worst_off import GroupExposure, exposures
from auditor.traces.load import changed, without_rotation
from auditor.traces.trace import Trace, basis_of

NEEDS_ATTRIBUTES = "The target names no sensitive attribute. List their columns under `sensitive`."
NEEDS_USERS = "No event has a user, so guesses cannot be scored. Name the column of user ids under `user`."
CLEAR_LEAK = 0.3
"""Past this advantage, which breaches every built-in policy, the costly searches are spared."""
QUICK_ENTRIES = 30_000_000
"""What the first search takes from all families together: a few seconds."""
MAX_ENTRIES, ENTRIES_PER_READ = 1_000_000_000, 25
"""The full search takes on the greater of these: a minute's work, or all pairs of 40 tables."""
FURTHER_PER_READ, MAX_FURTHER = 40, 200_000_000
"""The entries that the wider patterns share between them, which is enough for all those of twelve tables."""
FURTHER_CHOSEN = 3


@dataclass(frozen=True)
class _Evidence:
    """What the attacks on all attributes share."""

    trace: Trace
    sampler: Sampler
    seen: ObservedUsers
    counts: Matrix | None
    """Each user's reads of each row of the open dynamic tables."""
    sources: Sources
    patterns: Mapping[GroupLabels, Patterns]
    """What the search found, for each grouping that the static rows do not give away."""
    in_full: bool = False
    """The families found are learnt from all of their entries, and not from a share of the queries."""


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    """Return one measurement for each sensitive attribute."""
    found = _measure(trace, settings)
    if not (changes := without_rotation(trace)) or all(m.missing or _is_clear(m.metrics) for m in found):
        return found
    # Each secret's rows are learnt apart, but an observer may match them across the rotations.
    if not trace.target.raw:
        return [each.model_copy(update={"incomplete": each.incomplete or ROTATED_ROWS}) for each in found]
    return list(map(with_ceiling, found, _measure(changed(trace, changes), replace(settings, brief=True))))


def _measure(trace: Trace, settings: Settings) -> list[Measurement]:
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
    seen = observe_users(trace, sampler, units)
    counts = sparse.hstack([rows.counts for rows in seen.rows.values()], format="csr") if seen.rows else None
    sources = sources_of(seen, settings.rng(NAME, "features"))
    unsolved = [
        truth
        for name, attribute in attributes.items()
        for truth in attribute.groupings
        if len(truth.names) > 1 and not is_given_away(sources, truth, settings.rng(NAME, name, "profile"))
    ]
    unsolved += [each.rare for each in attributes.values() if each.rare and each.groupings[0] in unsolved]
    evidence = _Evidence(trace, sampler, seen, counts, sources, dict.fromkeys(unsolved, Patterns()))
    found, truths = _search_and_attack(attributes, evidence, settings)
    if settings.brief:
        return list(found.values())
    for name, curve in by_events_seen(seen, truths, settings).items():
        found[name] = found[name].model_copy(update={"curves": {"balanced_accuracy": curve}})
    settings.progress("Measuring the ambiguity of rows")
    frames = {name: truth.grouping(trace.engine, trace.groups[name]) for name, truth in truths.items()}
    return with_ambiguity(trace, found, frames, settings.seed)


def _search_and_attack(
    attributes: Mapping[str, Attribute], evidence: _Evidence, settings: Settings
) -> tuple[dict[str, Measurement], dict[str, GroupLabels]]:
    """Attack each attribute after a quick search and, short of a clear leak, again after a full one."""
    seen, rate = evidence.seen, evidence.sampler.cohort().rate
    searched = {
        name: [
            truth for truth in (*attribute.groupings, attribute.rare) if truth and truth in evidence.patterns
        ]
        for name, attribute in attributes.items()
    }
    sample: Batches = [channels_of(seen, seen.queries, seen.rows) if evidence.patterns else {}]
    basic, thinned = basic_families(seen, sample), bool(seen.thinned.any())
    room = QUICK_ENTRIES - _entries(basic)
    is_small = not thinned and room >= 0 and _entries(further_families(seen, sample)) <= room
    settings.progress("Searching for telling pairs of rows")
    truths, rng = list(evidence.patterns), settings.rng(NAME, "search")
    if is_small:
        first = _fully_searched(evidence, basic, sample, truths, rng)
    else:
        first = replace(evidence, patterns=find_patterns(basic, truths, rng, QUICK_ENTRIES))
    results = {name: _attack(name, attribute, first, settings) for name, attribute in attributes.items()}
    undecided = [name for name in attributes if searched[name] and not _is_clear(results[name][0].metrics)]
    unsearched = {name: STOPPED_EARLY for name in attributes if searched[name] and (rate < 1 or not is_small)}
    unsearched = {name: reason for name, reason in unsearched.items() if name not in undecided}
    if undecided and not is_small:
        settings.progress("Searching all remaining pairs of rows")
        with (
            whole_histories(evidence.trace, evidence.sampler, seen)
            if thinned
            else nullcontext(sample) as whole
        ):
            basic, reads = basic_families(seen, whole), int(seen.activity.reads)
            if _entries(basic) > max(MAX_ENTRIES, ENTRIES_PER_READ * reads):
                unsearched |= dict.fromkeys(undecided, TOO_MANY_PAIRS)
            else:
                truths = [truth for name in undecided for truth in searched[name]]
                full = _fully_searched(evidence, basic, whole, truths, rng)
                for name in undecided:
                    if any(full.patterns[truth].families for truth in searched[name]):
                        results[name] = _attack(name, attributes[name], full, settings)
    found = {name: with_notes(*result, seen, rate, unsearched.get(name)) for name, result in results.items()}
    return found, {name: truth for name, (_, truth) in results.items()}


def _entries(families: Sequence[FeatureFamily]) -> int:
    return sum(family.size for family in families)


def _fully_searched(
    evidence: _Evidence,
    basic: Sequence[FeatureFamily],
    batches: Batches,
    truths: Sequence[GroupLabels],
    rng: np.random.Generator,
) -> _Evidence:
    """Search all entries of the basic families, and as many of the further ones as there is room for."""
    found = find_patterns(basic, truths, rng, _entries(basic))
    room = int(np.clip(FURTHER_PER_READ * evidence.seen.activity.reads, QUICK_ENTRIES, MAX_FURTHER))
    further = further_families(evidence.seen, batches)
    tried = further_families(evidence.seen, cut_to_queries(batches, room // max(len(further), 1)))
    uncut = dict(zip(tried, further, strict=True))
    wider = {
        truth: replace(patterns, families=[uncut[family] for family in patterns.families])
        for truth, patterns in find_patterns(tried, truths, rng, room, FURTHER_CHOSEN).items()
    }
    return replace(evidence, patterns={truth: found[truth] + wider[truth] for truth in truths}, in_full=True)


def _is_clear(metrics: Metrics) -> bool:
    return (metrics["advantage"].low or 0) > CLEAR_LEAK


def _attack(
    name: str, attribute: Attribute, evidence: _Evidence, settings: Settings
) -> tuple[Measurement, GroupLabels]:
    """Attack each grouping of an attribute, and return the measurement with the most exposed grouping."""
    settings.progress(f"Inferring {name}")
    rng, last = settings.rng(NAME, name), attribute.groupings[-1]
    groupings = [truth for truth in attribute.groupings if truth.outside_commonest >= MIN_SCORED] or [last]
    if len(groupings[0].names) < 2:
        return too_few_users(name, last), last
    is_searched = any(truth in evidence.patterns for truth in groupings)
    present = all_present(evidence.sources) if is_searched else None
    tried = (_attack_in_depth(name, truth, len(groupings), present, evidence, rng) for truth in groupings)
    if not (results := sorted(filter(None, tried), key=lambda result: -(result.advantage.value or 0))):
        return nothing_to_go_on(name, last, basis_of(evidence.trace.tables.values())), last
    rare = _rare_groups(attribute.rare, present, evidence, rng) if attribute.rare else []
    truth, rate = results[0].truth, evidence.sampler.cohort().rate
    families = evidence.patterns.get(truth, Patterns()).families
    pairs = [" with ".join(family.names) for family in families if len(family.names) > 1]
    return attribute_measurement(name, results, rare, pairs, rate, rng, brief=settings.brief), truth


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
    found = evidence.patterns.get(truth, Patterns())
    telling = [*([] if present is None else [telling_features(present, truth)]), *found.features]
    patterns, learnt = feature_sets(rng, telling), 1.0
    for family in found.families:
        counts, share = family.for_learning() if evidence.in_full else (family.sample(ENTRIES_AT_ONCE), 1)
        patterns, learnt = [*patterns, *feature_sets(rng, [counts])], min(learnt, share)

    def attacked(patterns: Sequence[FeatureSet]) -> GroupingResult | None:
        sources: Sources = {**evidence.sources, "patterns": patterns}
        return attack_grouping(evidence.counts, sources, truth, LearntShares(rate, learnt), choices, rng)

    result = attacked(patterns)
    if rate == 1 or evidence.counts is None or (result and (result.advantage.low or 0) > CLEAR_LEAK):
        return result
    groups = truth.grouping(trace.engine, trace.groups[name])
    taught = feature_sets(rng, tallies_of_rare_rows(trace, evidence.sampler, groups, evidence.seen))
    return attacked([*patterns, *taught]) if taught else result


def _rare_groups(
    rare: GroupLabels, present: Matrix | None, evidence: _Evidence, rng: np.random.Generator
) -> list[GroupExposure]:
    """Attack the pooled groups that some feature gives away, each on its own, lest the pool hide them."""
    parts = [*([] if present is None else [present]), *evidence.patterns.get(rare, Patterns()).features]
    if not parts or not (truth := exposed_rare_groups(present := sparse.hstack(parts, format="csr"), rare)):
        return []
    patterns = feature_sets(rng, [telling_features(present, truth)])
    everything: Sources = {**evidence.sources, "patterns": patterns}
    *_, fullest = cross_validate(None, everything, truth, rng, repeats=FEWER_REPEATS).values()
    return exposures(fullest, truth, rng, is_significant=True)[: len(truth.names) - 1]
