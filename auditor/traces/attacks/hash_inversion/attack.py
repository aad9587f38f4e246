"""One measurement for each table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.core.measurements import Facts, Measurement, Metric, Metrics, Point, Strategy
from auditor.core.memo import once_in_detail
from auditor.core.threads import one_thread
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.hash_inversion import rounds, shift
from auditor.traces.attacks.hash_inversion.estimate import estimate, within_ceiling
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth, Split, ground_of, split
from auditor.traces.attacks.hash_inversion.guesses import TOP
from auditor.traces.attacks.hash_inversion.matching import match, raised
from auditor.traces.attacks.hash_inversion.rounds import Outcomes
from auditor.traces.attacks.hash_inversion.wording import NEEDS_PRIOR, notes, too_few
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import TableAccesses, Trace

NAME = "hash_inversion"
HINTED = "hinted"
"""No strategy, as it is told part of the truth: it only sets an upper bound."""
MATCHED_ITEMS = 2000
"""The commonest rows and values that co-occurrence matches. More than three keyed tables share the time."""


@dataclass(frozen=True)
class Result:
    outcomes: dict[str, Outcomes]
    facts: Facts
    effort: Mapping[str, Metric] = field(default_factory=dict)
    doubt: str | None = None


@one_thread()
def measure(trace: Trace, settings: Settings) -> list[Measurement]:
    if not trace.tables:
        return [Measurement(attack=NAME, missing="The model reads no table.", applies=False)]
    keyed = sum(_is_keyed(table) for table in trace.dynamic.values())
    limit = round(MATCHED_ITEMS * min(1, (3 / max(keyed, 1)) ** 0.5))
    found = []
    for name, table in trace.tables.items():
        # A mitigation leaves most tables as they were, and their results with them.
        attack = partial(_table, trace, name, table, limit, settings)
        found.append(once_in_detail(table, (NAME, settings.seed, limit), attack, brief=settings.brief))
    return found


def _is_keyed(table: TableAccesses) -> bool:
    return table.spec.hash is not None and table.spec.hash.keyed


def _table(trace: Trace, name: str, table: TableAccesses, limit: int, settings: Settings) -> Measurement:
    spec, rng = table.spec, settings.rng(NAME, name)
    hides_values = spec.hash is not None and not trace.target.raw
    counted = table_stats(trace, table)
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
    result = (_of_rows if hides_values else _of_values)(trace, name, table, limit, settings)
    return _measurement(name, result, facts | result.facts, rng, brief=settings.brief)


def _certain(name: str, metrics: Metrics, commonest: Metric, facts: Facts) -> Measurement:
    """Where each row has one value, or there is one row, nothing needs estimating."""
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


def _of_values(trace: Trace, name: str, table: TableAccesses, limit: int, settings: Settings) -> Result:
    ground, rng = ground_of(trace, table, settings.seed), partial(settings.rng, NAME, name)
    splits = [split(ground, rng("split", repeat)) for repeat in range(rounds.REPEATS)]
    facts = _sampling(ground) | {"prior": "learnt" if ground.stated is None else "file"}
    if not all(half.scored.any() and half.clues.prior.any() for half in splits):
        return Result({}, facts, doubt=too_few(ground.split_by))
    outcomes, effort = {"known_hash": rounds.ceiling_rounds(splits, rng("known_hash"))}, {}
    if _is_keyed(table):
        public = rounds.shifted(table, ground.values)
        outcomes |= rounds.count_rounds(splits, public, rng("counts"))
        if not _has_key(outcomes):
            matched, more = _matched(splits, public, limit, rng("cooccurrence"))
            outcomes, facts = outcomes | matched, facts | more
        if public and not settings.brief:
            key = public.key(ground.table_row)
            effort = rounds.key_effort(splits[0].clues, public, key, outcomes, rng("effort"))
    doubt = None if np.median([half.others() for half in splits]) >= MIN_SCORED else too_few(ground.split_by)
    return Result(outcomes, facts, effort, doubt)


def _of_rows(trace: Trace, name: str, table: TableAccesses, limit: int, settings: Settings) -> Result:
    rng = partial(settings.rng, NAME, name)
    ground = ground_of(trace, table, settings.seed) if _is_keyed(table) else None
    try:
        found = estimate(table, ground, rng("estimate"))
    except ValueError as error:
        raise InputError(Problem(str(error), key=("tables", name, "prior"))) from None
    outcomes, effort = found.outcomes, {}
    facts: Facts = {"prior": "file", "estimate": True, "simulated": found.simulated}
    if ground and not _has_key(outcomes):
        splits = [split(ground, rng("split", repeat)) for repeat in range(rounds.REPEATS)]
        if all(half.scored.any() and half.known.any() for half in splits):
            matched, more = _matched(splits, None, limit, rng("cooccurrence"))
            outcomes = outcomes | {s: within_ceiling(o, outcomes["known_hash"]) for s, o in matched.items()}
            facts |= _sampling(ground) | more
    if found.public and found.key is not None and not settings.brief:
        effort = rounds.key_effort(found.clues, found.public, found.key, outcomes, rng("effort"))
    return Result(outcomes, facts, effort, found.doubt)


def _sampling(ground: GroundTruth) -> Facts:
    share = 1.0 if ground.complete else float(ground.count.sum() / ground.totals.sum())
    return {"split_by": ground.split_by, "sampled_share": share}


def _has_key(outcomes: Mapping[str, Outcomes]) -> bool:
    """The key gives all that there is to get."""
    return any(found.keys_found and all(found.keys_found) for found in outcomes.values())


def _matched(
    splits: list[Split], public: rounds.Shifted | None, limit: int, rng: np.random.Generator
) -> tuple[dict[str, Outcomes], Facts]:
    """Co-occurrence, where there is any. `reach` is the share of the table within this tool's limits."""
    ground = splits[0].ground
    cut_short = not ground.complete or (public is not None and public.size > shift.MAX_SIZE)
    if not ground.together():
        return {}, {"reach": 0.0 if cut_short else 1.0}
    matched = match(splits, public, limit, rng)
    facts: Facts = {"cooccurrence": ground.together(), "timed": ground.time is not None, "matched": limit}
    outcomes = {"cooccurrence": matched.found, HINTED: matched.hinted}
    return outcomes, facts | {"reach": 0.0 if cut_short else matched.reach}


def _measurement(
    name: str, result: Result, facts: Facts, rng: np.random.Generator, *, brief: bool
) -> Measurement:
    if not result.outcomes:
        undefined = {"advantage": Metric(), "top1": Metric()}
        return Measurement(attack=NAME, subject=name, metrics=undefined, facts=facts, doubt=result.doubt)
    deciding = [s for s in result.outcomes if s not in ("known_hash", HINTED) or not facts["keyed"]]
    metrics = {s: o.metrics(rng, len(deciding) if s in deciding else 1) for s, o in result.outcomes.items()}
    # Of equals the later, which needs fewer accesses.
    strongest = max(reversed(deciding), key=lambda s: metrics[s]["advantage"].value or 0)
    hinted, reach = metrics.pop(HINTED, {}), float(facts.get("reach", 1) or 0)
    if hinted and (hinted["top1"].value or 0) > (metrics[strongest]["top1"].high or 0):
        facts = facts | {"hinted_top1": hinted["top1"].value}
    if facts["periods"] != 1 and not _has_key(result.outcomes):
        reach = 0  # one period alone is a lower bound, on which no table may pass
    metrics[strongest] = raised(metrics[strongest], hinted, metrics["known_hash"], reach)
    for strategy, effort in result.effort.items():
        metrics[strategy]["accesses_to_key"] = effort
    if facts.get("estimate"):
        exact = () if facts["simulated"] else ("key_recovered", "accesses_to_key")
        metrics = {
            strategy: {k: m.model_copy(update={"estimate": k not in exact}) for k, m in found.items()}
            for strategy, found in metrics.items()
        }
    of_key = {
        k: m for s in deciding for k, m in metrics[s].items() if k in ("key_recovered", "accesses_to_key")
    }
    best = result.outcomes[strongest]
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
