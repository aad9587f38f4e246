"""What the strategies achieved against one table, and the measurement that reports it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point, Strategy
from auditor.stats.intervals import Ints
from auditor.traces.attacks.hash_inversion.covariates import DecodedTable
from auditor.traces.attacks.hash_inversion.exposed_users import EXPOSED_USERS
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth
from auditor.traces.attacks.hash_inversion.guesses import TOP
from auditor.traces.attacks.hash_inversion.matching import with_search_bounds
from auditor.traces.attacks.hash_inversion.notes import notes
from auditor.traces.attacks.hash_inversion.outcomes import Outcomes, ShiftHash
from auditor.traces.attacks.hash_inversion.splits import BY_PERSON
from auditor.traces.segments import Flags
from auditor.traces.trace import TableAccesses

NAME = "hash_inversion"
KEY_METRICS = ("key_recovered", "accesses_to_key")


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    """A table with raw values, or several that encode one feature."""

    name: str
    truth: GroundTruth
    keyed: bool
    shift_hash: ShiftHash | None
    rotates: bool
    alone_in_prior: Flags | None = None
    """For each value, whether the `prior` file gives it a row to itself, however few read it here."""

    @cached_property
    def decoded(self) -> DecodedTable:
        """The table as a covariate for an attacker who knows its hash."""
        return DecodedTable(self.name, self.truth)


@dataclass(frozen=True, kw_only=True, eq=False)
class Inversion:
    """The outcomes of all strategies against one table."""

    known_hash: Outcomes | None
    """Decides for a public hash, and is the ceiling for a secret one. None if nothing could be scored."""
    keyless: Mapping[str, Outcomes] = field(default_factory=dict)
    """The strategies against a secret hash."""
    context: Outcomes | None = None
    """As `known_hash`, with covariates to the values that share a row."""
    hinted: Outcomes | None = None
    """The matching when it is told part of the truth, which only sets an upper bound."""
    reach: float | None = None
    """The share of the table that lay within the limits of the search, where one was needed."""
    unseen_gain: float = 0.0
    """The share of accesses that covariates which could not be scored might add to the ceiling."""
    exposed: Metric = field(default_factory=Metric)
    """The people of whom a rare value is named with near certainty."""
    rotates: bool = False
    estimated: bool = False
    """Accuracy was scored on the prior, for want of raw values."""
    simulated: bool = False
    """The key is not known either, so even its recovery is an estimate."""
    accesses_to_key: Mapping[str, Metric] = field(default_factory=dict)
    facts: Facts
    doubt: str | None = None

    @property
    def knows_hash(self) -> bool:
        """Whether the hash is public, or a strategy found its key in every repeat."""
        return not self.keyless or any(
            each.keys_found and all(each.keys_found) for each in self.keyless.values()
        )

    @property
    def deciding(self) -> dict[str, Outcomes]:
        """The strategies that an attacker without the secret can mount."""
        found = dict(self.keyless) or ({"known_hash": self.known_hash} if self.known_hash else {})
        return found | ({"context": self.context} if self.context and self.knows_hash else {})

    @property
    def advantage(self) -> float:
        """That of the strongest deciding strategy."""
        return max((outcomes.advantage for outcomes in self.deciding.values()), default=0.0)

    def located(self, row: Ints) -> Flags:
        """Mark the values whose `row` the attacker knows, or finds in every repeat and so not by luck."""
        found = np.full(len(row), self.knows_hash)
        for outcomes in self.keyless.values():
            if outcomes.believed:
                found |= np.all([believed == row for believed in outcomes.believed], axis=0)
        return found


def is_keyed(table: TableAccesses) -> bool:
    """Tell whether the table's hash has a secret."""
    return table.spec.hash is not None and table.spec.hash.keyed


def sampling_facts(truth: GroundTruth) -> Facts:
    """Return how the accesses were split, and which share of them was sampled."""
    share = 1.0 if truth.complete else float(len(truth.value) / max(truth.totals.sum(), 1))
    return {"split_by": truth.units.split_by, "sampled_share": share}


def inversion_measurement(
    name: str, result: Inversion, facts: Facts, rng: np.random.Generator, *, brief: bool
) -> Measurement:
    """Turn a table's outcomes into metrics, with upper bounds that allow for a better search."""
    facts = facts | result.facts | ({} if result.reach is None else {"reach": result.reach})
    if result.known_hash is None:
        undefined = {"advantage": Metric(), "top1": Metric()}
        return Measurement(attack=NAME, subject=name, metrics=undefined, facts=facts, doubt=result.doubt)
    deciding = result.deciding
    shown = {"known_hash": result.known_hash} | deciding
    metrics = {
        s: outcomes.metrics(rng, len(deciding) if s in deciding else 1) for s, outcomes in shown.items()
    }
    # Of equals the later, which needs fewer accesses.
    strongest = max(reversed(list(deciding)), key=lambda s: metrics[s]["advantage"].value or 0)
    best = deciding[strongest]
    baseline = best.share(0, rng)
    metrics[strongest], bounds = _with_upper_bounds(
        result, metrics[strongest], metrics["known_hash"], baseline, rng
    )
    facts |= bounds
    for strategy, effort in result.accesses_to_key.items():
        metrics[strategy]["accesses_to_key"] = effort
    if result.estimated:
        metrics = {s: _as_estimates(found, simulated=result.simulated) for s, found in metrics.items()}
    of_key = {k: m for s in deciding for k, m in metrics[s].items() if k in KEY_METRICS}
    facts["top1_by_person"] = best.share(BY_PERSON + 1, rng).value
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=of_key | metrics[strongest] | {EXPOSED_USERS: result.exposed},
        strategies={
            s: Strategy(metrics=m, decides=s in deciding)
            for s, m in metrics.items()
            if s in deciding or not brief
        },
        strongest=strongest,
        baseline={"top1": baseline},
        curves={} if brief else {"top_k": tuple(Point(x=k, y=best.share(k, rng)) for k in range(1, TOP + 1))},
        facts=facts,
        notes=tuple(notes(facts)),
        doubt=result.doubt,
    )


def _with_upper_bounds(
    result: Inversion, strongest: Metrics, known_hash: Metrics, baseline: Metric, rng: np.random.Generator
) -> tuple[Metrics, Facts]:
    """Return the strongest strategy's metrics with upper ends for a better attacker, and what raised them."""
    facts: Facts = {}
    hinted = result.hinted.metrics(rng) if result.hinted else {}
    if hinted and (hinted["top1"].value or 0) > (strongest["top1"].high or 0):
        facts["hinted_top1"] = hinted["top1"].value
    reach = 1.0 if result.reach is None else result.reach
    if result.rotates and not result.knows_hash:
        reach = 0  # one period alone is a lower bound, on which no table may pass
    ceiling = known_hash
    helps = result.context and result.known_hash and result.context.advantage > result.known_hash.advantage
    if result.context and helps and not result.knows_hash:
        ceiling = result.context.metrics(rng)
        facts["top1_with_clues"] = ceiling["top1"].value
    if gain := result.unseen_gain:
        gains = {"advantage": gain / max(1 - (baseline.value or 0), gain), "top1": gain, "top5": gain}
        ceiling = {name: Metric(high=min((ceiling[name].high or 0) + gains[name], 1)) for name in gains}
        facts["unseen_gain"], reach = min(gain, 1), 0 if result.knows_hash else reach
    if ceiling is not known_hash:
        # Whoever finds a row's likeliest value gets further with covariates, as one who knows the hash does.
        hinted = _scaled(hinted, strongest, ceiling, known_hash)
    return with_search_bounds(strongest, hinted, ceiling, reach), facts


def _as_estimates(metrics: Metrics, *, simulated: bool) -> Metrics:
    return {
        k: m.model_copy(update={"estimate": simulated or k not in KEY_METRICS}) for k, m in metrics.items()
    }


def _scaled(hinted: Metrics, own: Metrics, with_covariates: Metrics, without: Metrics) -> Metrics:
    """Return upper bounds for an attacker who gains as much from covariates as one who knows the hash.

    The share of the ceiling that is reached goes by lower bounds, so that chance hits are not multiplied.
    """
    reached = max(found["advantage"].low or 0 for found in (own, hinted or own))
    share = min(reached / max(without["advantage"].value or 0, 1e-9), 1)
    return {
        name: Metric(high=max(share * (figure.high or 0), hinted.get(name, Metric()).high or 0))
        for name, figure in with_covariates.items()
    }
