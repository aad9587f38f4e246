"""Membership inference: whether the model's answers tell who was in its training data."""

from dataclasses import dataclass

import numpy as np

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Facts, Measurement, Metric, Point, Strategy
from auditor.models.attacks.membership.file_checks import memorised_holdout, uncorrectable_drift
from auditor.models.attacks.membership.scoring import GroupRoc, confident_finds, group_roc
from auditor.models.attacks.membership.strategies import FILE_STRATEGIES, STRATEGIES, Scores
from auditor.models.candidates.pool import candidates_of, missing_input
from auditor.models.candidates.record import Candidates
from auditor.models.candidates.summary import group_facts, members_in, notes_on, size_facts, unmatched_group
from auditor.models.model import Model
from auditor.models.recipes.imitation import recipe_of
from auditor.stats.worst_group import MIN_TO_NAME, worst_group

NAME = "membership"
RATES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
"""The false-positive rates at which members found are counted."""
MIN_DRIFT = 0.02
"""A smaller difference between the files is corrected for, but not worth the reader's attention."""


@dataclass(frozen=True)
class _Result:
    """One strategy's ROC curve for everyone, then for each group."""

    rocs: list[GroupRoc]
    members_found: Metric
    incomplete: str | None
    choices: int
    """The number of strategies among which the best is picked."""


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Score the strategies on the pooled training and holdout rows, until a rerun has found a breach."""
    if missing := missing_input(model):
        return [Measurement(attack=NAME, missing=missing)]
    people = candidates_of(model, settings)
    if people.too_few:
        return [Measurement(attack=NAME, doubt=people.too_few, facts=size_facts(people))]
    results: dict[str, _Result] = {}
    strategies: dict[str, Strategy] = {}
    choices = len(STRATEGIES) - (0 if model.access == "file" else len(FILE_STRATEGIES))
    for name, strategy in STRATEGIES.items():
        if scores := strategy(model, settings):
            results[name] = _scored(people, scores, choices, settings.rng(NAME, name))
            strategies[name] = _strategy(people, results[name], settings)
            if settings.brief and settings.breached(found := _measurement(model, strategies)):
                return [found]
    rocs = [roc for result in results.values() for roc in result.rocs]
    gaps = (
        people.incomplete or unmatched_group(people),
        memorised_holdout(model, settings) or uncorrectable_drift(model, rocs, settings),
        *(result.incomplete for result in results.values()),
    )
    facts = {"recipe": recipe_of(model, settings).estimator, "drift_auc": _largest_drift(results)}
    details = {
        "facts": size_facts(people) | facts,
        "tables": {} if settings.brief else {"groups": _group_table(people, results)},
        "notes": notes_on(people),
        "incomplete": next(filter(None, gaps), None),
    }
    return [_measurement(model, strategies).model_copy(update=details)]


def _scored(people: Candidates, scores: Scores, choices: int, rng: np.random.Generator) -> _Result:
    everyone, *groups = people.groups
    rocs = [group_roc(people, everyone, scores, RATES, rng)]
    rocs += [group_roc(people, group, scores, RATES[:0], rng) for group in groups]
    return _Result(rocs, confident_finds(people, scores, choices), scores.incomplete, choices)


def _measurement(model: Model, strategies: dict[str, Strategy]) -> Measurement:
    strongest = max(strategies, key=lambda name: strategies[name].metrics["auc"].value or 0)
    return Measurement(
        attack=NAME,
        metrics=strategies[strongest].metrics,
        strategies=strategies,
        strongest=strongest,
        baseline={"auc": Metric(value=0.5)},
        curves=strategies[strongest].curves,
        doubt=model.doubt,
    )


def _largest_drift(results: dict[str, _Result]) -> float | None:
    drifts = (result.rocs[0].drift for result in results.values())
    notable = [round(auc, 3) for auc in drifts if abs(auc - 0.5) >= MIN_DRIFT]
    return max(notable, key=lambda auc: abs(auc - 0.5), default=None)


def _strategy(people: Candidates, result: _Result, settings: Settings) -> Strategy:
    everyone, choices = result.rocs[0], result.choices
    hit_rates = [estimate.metric(choices=choices) for estimate in everyone.hit_rates]
    worst, group = worst_group([(roc.group, roc.auc) for roc in result.rocs], choices=choices, no_leak=0.5)
    metrics = {
        "auc": everyone.auc.metric(choices=choices),
        "tpr_at_1pct_fpr": hit_rates[0],
        "worst_group_auc": worst,
        "members_found": result.members_found,
    }
    curve = tuple(Point(x=float(x), y=y) for x, y in zip(RATES, hit_rates, strict=True))
    return Strategy(
        metrics=metrics, curves={} if settings.brief else {"roc": curve}, facts=group_facts(people, group)
    )


def _group_table(people: Candidates, results: dict[str, _Result]) -> tuple[Facts, ...]:
    """List the groups that may be named, each under the strategy that does best on it, most exposed first."""
    rows = []
    for rocs in list(zip(*(result.rocs for result in results.values()), strict=True))[1:]:
        group, auc = rocs[0].group, max((roc.auc for roc in rocs), key=lambda estimate: estimate.value)
        members = members_in(people, group)
        if members >= MIN_TO_NAME and np.isfinite(auc.value):
            figure = auc.metric(choices=max(result.choices for result in results.values()))
            interval = {"auc": figure.value, "low": figure.low, "high": figure.high}
            rows.append({"group": group.name, "members": members} | interval)
    return tuple(sorted(rows, key=lambda row: -row["low"]))


MEMBERSHIP: Attack[Model] = Attack(
    name=NAME,
    metrics=(
        MetricSpec("auc", "score", no_leak=0.5, brief=True),
        MetricSpec("tpr_at_1pct_fpr", "share", brief=True),
        MetricSpec("worst_group_auc", "score", no_leak=0.5, brief=True),
        MetricSpec("members_found", "count", no_leak=0, brief=True),
    ),
    strategies=tuple(STRATEGIES),
    run=measure,
)
