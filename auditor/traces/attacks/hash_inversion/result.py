"""What the strategies achieved against one table, and the measurement that reports it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point, Strategy
from auditor.traces.attacks.hash_inversion.guesses import TOP
from auditor.traces.attacks.hash_inversion.matching import with_search_bounds
from auditor.traces.attacks.hash_inversion.notes import notes
from auditor.traces.attacks.hash_inversion.outcomes import Outcomes

NAME = "hash_inversion"
KEY_METRICS = ("key_recovered", "accesses_to_key")


@dataclass(frozen=True, kw_only=True)
class Inversion:
    """The outcomes of all strategies against one table."""

    known_hash: Outcomes | None
    """Decides for a public hash, and is the ceiling for a secret one. None if nothing could be scored."""
    keyless: Mapping[str, Outcomes] = field(default_factory=dict)
    """The strategies against a secret hash."""
    hinted: Outcomes | None = None
    """The matching when it is told part of the truth, which only sets an upper bound."""
    reach: float | None = None
    """The share of the table that lay within the limits of the search, where one was needed."""
    rotates: bool = False
    estimated: bool = False
    """Accuracy was scored on the prior, for want of raw values."""
    simulated: bool = False
    """The key is not known either, so even its recovery is an estimate."""
    accesses_to_key: Mapping[str, Metric] = field(default_factory=dict)
    facts: Facts
    doubt: str | None = None

    @property
    def has_key(self) -> bool:
        """Whether a strategy found the key in every repeat, which leaves nothing more to find."""
        return any(found.keys_found and all(found.keys_found) for found in self.keyless.values())


def measurement_of(
    name: str, result: Inversion, facts: Facts, rng: np.random.Generator, *, brief: bool
) -> Measurement:
    """Turn a table's outcomes into metrics, with upper bounds that allow for a better search."""
    facts = facts | result.facts | ({} if result.reach is None else {"reach": result.reach})
    if result.known_hash is None:
        undefined = {"advantage": Metric(), "top1": Metric()}
        return Measurement(attack=NAME, subject=name, metrics=undefined, facts=facts, doubt=result.doubt)
    ceiling = result.known_hash.metrics(rng)
    keyless = {s: outcomes.metrics(rng, len(result.keyless)) for s, outcomes in result.keyless.items()}
    metrics, deciding = {"known_hash": ceiling} | keyless, result.keyless or {"known_hash": result.known_hash}
    # Of equals the later, which needs fewer accesses.
    strongest = max(reversed(list(deciding)), key=lambda s: metrics[s]["advantage"].value or 0)
    hinted = result.hinted.metrics(rng) if result.hinted else {}
    if hinted and (hinted["top1"].value or 0) > (metrics[strongest]["top1"].high or 0):
        facts["hinted_top1"] = hinted["top1"].value
    reach = 1.0 if result.reach is None else result.reach
    if result.rotates and not result.has_key:
        reach = 0  # one period alone is a lower bound, on which no table may pass
    metrics[strongest] = with_search_bounds(metrics[strongest], hinted, ceiling, reach)
    for strategy, effort in result.accesses_to_key.items():
        metrics[strategy]["accesses_to_key"] = effort
    if result.estimated:
        metrics = {s: _as_estimates(found, simulated=result.simulated) for s, found in metrics.items()}
    of_key = {k: m for s in deciding for k, m in metrics[s].items() if k in KEY_METRICS}
    best = deciding[strongest]
    baseline = best.share(0, rng)
    return Measurement(
        attack=NAME,
        subject=name,
        metrics=of_key | metrics[strongest],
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


def _as_estimates(metrics: Metrics, *, simulated: bool) -> Metrics:
    return {
        k: m.model_copy(update={"estimate": simulated or k not in KEY_METRICS}) for k, m in metrics.items()
    }
