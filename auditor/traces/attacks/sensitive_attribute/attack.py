"""One measurement for each sensitive attribute."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from auditor.core.intervals import MIN_SCORED, Floats
from auditor.core.kinds import Settings
from auditor.core.measurements import Facts, Measurement, Metric, Point, Strategy
from auditor.traces.attacks.sampling import Cohort, cohort, integers
from auditor.traces.attacks.sensitive_attribute import ambiguity
from auditor.traces.attacks.sensitive_attribute.features import Evidence, Matrix
from auditor.traces.attacks.sensitive_attribute.observations import Observations, observe
from auditor.traces.attacks.sensitive_attribute.scoring import (
    Guesses,
    Truth,
    accuracy,
    metrics_of,
    recalls,
    truth_of,
)
from auditor.traces.attacks.sensitive_attribute.strategies import Lesson, classify, per_item, scores
from auditor.traces.trace import Trace

NAME = "sensitive_attribute"
EVENTS_SEEN = (1, 2, 5, 10, 20, 50, 100, 200, 500)
NEEDS_ATTRIBUTES = "The target names no sensitive attribute. List their columns under `sensitive`."
NEEDS_USERS = "No event has a user, so guesses cannot be scored. Name the column of user ids under `user`."
TIED = (
    "The guess from a whole history assumes that the observer can tie a user's queries together, "
    "by their connection or as the re-identification attack does."
)


def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    if not trace.target.sensitive:
        return [Measurement(attack=NAME, missing=NEEDS_ATTRIBUTES)]
    if not trace.users:
        return [Measurement(attack=NAME, subject=s, missing=NEEDS_USERS) for s in trace.target.sensitive]
    users = cohort(trace, settings.seed)
    units = np.unique(np.concatenate([integers(known["unit"]) for known in users.groups.values()]))
    truths = {name: truth_of(known, units) for name, known in users.groups.items()}
    found = {name: _too_few(name, truth) for name, truth in truths.items()}
    if scored := {name: truth for name, truth in truths.items() if len(truth.names) > 1}:
        seen = observe(trace, units, settings)
        guess = _attacker(seen, settings)
        for name, truth in scored.items():
            settings.progress(f"Inferring {name}")
            notes = _notes(truth, seen, users)
            found[name] = _attack(name, truth, guess, users.rate, settings).model_copy(
                update={"notes": notes}
            )
        if seen.reads and not settings.brief:
            for name, curve in _by_events_seen(seen, scored, settings).items():
                found[name] = found[name].model_copy(update={"curves": {"balanced_accuracy": curve}})
    return list(found.values()) if settings.brief else _with_ambiguity(trace, found, settings)


def _attacker(seen: Observations, settings: Settings) -> Guesses:
    tallies = seen.tallies()
    counts = sparse.hstack(tallies, format="csr") if tallies else None
    return partial(_guess, counts, seen.history(tallies, settings.rng(NAME, "history")), seen.profile)


def _guess(
    counts: Matrix | None, history: Mapping[str, Evidence], profile: Mapping[str, Evidence], lesson: Lesson
) -> dict[str, Floats]:
    guesses = {}
    if counts is not None:
        guesses["per_item"] = per_item(counts, lesson, by_rate=False)
        guesses["per_item_by_rate"] = per_item(counts, lesson, by_rate=True)
    dynamic, static = ([scores(kind, lesson) for kind in kinds.values()] for kinds in (history, profile))
    if dynamic:
        guesses["history"] = classify(dynamic, lesson)
    if static:
        guesses["profile"] = classify(static, lesson)
    if dynamic and static:
        guesses["combined"] = classify(dynamic + static, lesson)
    return guesses


def _attack(name: str, truth: Truth, guess: Guesses, rate: float, settings: Settings) -> Measurement:
    groups, rng = len(truth.names), settings.rng(NAME, name)
    found = recalls(guess, truth, rng)
    choices, headroom = len(found), dict.fromkeys(found, 0.0)
    if rate < 1:
        # Each doubling of the learners is taken to gain as much as the last two did on average.
        for strategy, fewer in recalls(guess, truth, rng, taught=0.25).items():
            headroom[strategy] = max(found[strategy].mean() - fewer.mean(), 0) / 2 * -math.log2(rate)
    facts: dict[str, Facts] = {}
    if (by_rate := found.pop("per_item_by_rate", None)) is not None:
        facts["per_item"] = {"by_rate": bool(by_rate.mean() > found["per_item"].mean())}
        found["per_item"] = max(found["per_item"], by_rate, key=np.mean)
        headroom["per_item"] = max(headroom["per_item"], headroom["per_item_by_rate"])
    strategies = {
        strategy: Strategy(
            metrics=metrics_of(
                accuracy(recall, truth.sizes, rng, choices=choices), groups, headroom[strategy]
            ),
            facts=facts.get(strategy, {}),
        )
        for strategy, recall in found.items()
    }
    strongest = max(found, key=lambda strategy: round(found[strategy].mean(), 6), default=None)
    chance = Metric(value=1 / groups)
    by_group = _by_group(found[strongest], truth, rng) if strongest else []
    worst = {f"worst_{key}": fact for key, fact in by_group[0].items()} if by_group else {}
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=strategies[strongest].metrics
        if strongest
        else {"advantage": Metric(value=0.0), "balanced_accuracy": chance},
        strategies=strategies,
        strongest=strongest,
        baseline={"balanced_accuracy": chance},
        facts={"users": len(truth.labels), "groups": groups, "sampled_share": rate, **worst},
        tables={} if settings.brief else {"groups": tuple(by_group)},
        doubt=_doubt(truth) if strongest else None,
    )


def _by_group(recall: Floats, truth: Truth, rng: np.random.Generator) -> list[Facts]:
    """The best-recognised group first. A small group goes unnamed."""
    lines: list[Facts] = []
    for label in np.argsort(-recall.mean(axis=0), kind="stable"):
        size, share = truth.sizes[label], accuracy(recall[:, [label]], truth.sizes[[label]], rng)
        group: Facts = {"group": truth.names[label] if size >= MIN_SCORED else None, "group_users": int(size)}
        lines.append(group | {"recall": share.value, "recall_low": share.low, "recall_high": share.high})
    return lines


def _doubt(truth: Truth) -> str | None:
    others = len(truth.labels) - truth.sizes.max(initial=0)
    if others >= MIN_SCORED:
        return None
    return (
        f"Fewer than {MIN_SCORED} users are in a group that is large enough to learn and is not the commonest. "
        "A trace with more users, or an attribute with fewer groups, would decide it."
    )


def _too_few(name: str, truth: Truth) -> Measurement:
    facts: Facts = {"users": len(truth.labels) + truth.left_out, "groups": len(truth.names)}
    metrics = {"advantage": Metric(), "balanced_accuracy": Metric()}
    return Measurement(attack=NAME, subject=name, metrics=metrics, facts=facts, doubt=_doubt(truth))


def _notes(truth: Truth, seen: Observations, users: Cohort) -> tuple[str, ...]:
    notes = {
        TIED: bool(seen.reads),
        "A protected table still shows how many rows a user read.": len(seen.reads) > len(seen.tables),
        "The observer sees no table that could tell users apart.": not seen.reads and not seen.profile,
        f"{truth.pooled_groups:,} rare groups were pooled into one.": truth.pooled_groups > 1,
        f"{truth.left_out:,} users in very small groups were left out.": truth.left_out > 0,
        f"The attack ran on a random {users.rate:.2%} of the users, and on more from small groups. The upper "
        "end of its interval allows for what an attacker could learn from the rest.": users.rate < 1,
        "The longest histories were thinned at random.": seen.thinned,
    }
    return tuple(note for note, holds in notes.items() if holds)


def _by_events_seen(
    seen: Observations, truths: Mapping[str, Truth], settings: Settings
) -> dict[str, tuple[Point, ...]]:
    """The accuracy of `history` when the attacker has seen only each user's first accesses."""
    curves: dict[str, list[Point]] = {name: [] for name in truths}
    longest = max(np.quantile(reads, 0.75) for reads in seen.reads)
    for first in (n for n in EVENTS_SEEN if n <= max(longest, 1)):
        rng = settings.rng(NAME, "events seen", first)
        guess = partial(_guess, None, seen.history(seen.tallies(first), rng, first), {})
        for name, truth in truths.items():
            rng = settings.rng(NAME, name, first)
            share = accuracy(recalls(guess, truth, rng)["history"], truth.sizes, rng)
            curves[name].append(Point(x=first, y=share))
    return {name: tuple(points) for name, points in curves.items()}


def _with_ambiguity(trace: Trace, found: Mapping[str, Measurement], settings: Settings) -> list[Measurement]:
    settings.progress("Measuring the ambiguity of rows")
    buckets, whole = ambiguity.buckets(trace), "\0bucket"
    groupings = {**trace.groups, **({} if buckets is None else {whole: buckets})}
    results = ambiguity.with_control(trace, groupings, settings.seed)
    if not results:
        return list(found.values())
    of_bucket = _summary(_pooled(results[whole])) if whole in results else {}
    measurements = []
    for name, measurement in found.items():
        real, shuffled = _pooled(results[name])
        by_table = tuple({"table": table, **_summary(pair)} for table, pair in results[name].items())
        sampled = ("Ambiguity was measured on a random sample of rows, with all of their accesses.",)
        changes = {
            "metrics": measurement.metrics | real.metrics(),
            "baseline": measurement.baseline | shuffled.metrics(),
            "curves": measurement.curves
            | {"ambiguity": real.curve(), "ambiguity_shuffled": shuffled.curve()},
            "facts": measurement.facts | {f"bucket_{key}": fact for key, fact in of_bucket.items()},
            "tables": measurement.tables | {"ambiguity": by_table},
            "notes": measurement.notes + (sampled if real.sampled else ()),
        }
        measurements.append(measurement.model_copy(update=changes))
    return measurements


def _pooled(by_table: Mapping[str, Sequence[ambiguity.Ambiguity]]) -> list[ambiguity.Ambiguity]:
    return [sum(rest, first) for first, *rest in zip(*by_table.values(), strict=True)]


def _summary(pair: Sequence[ambiguity.Ambiguity]) -> Facts:
    real, shuffled = pair
    figures: Facts = {name: metric.value for name, metric in real.metrics().items()}
    control: Facts = {f"{name}_shuffled": metric.value for name, metric in shuffled.metrics().items()}
    return {"rows": int(real.rows.sum()), **figures, **control}
