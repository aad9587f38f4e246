"""Ties a user's queries together by the last entries of their history.

Hashemi et al., "Data Leakage via Access Patterns of Sparse Features in Deep Learning-based Recommendation
Systems", arXiv:2212.06264. Added here: longer keys, a baseline of timing alone, and chains of links.
"""

from collections.abc import Iterator
from itertools import groupby

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Facts, Measurement, Metric, Strategy
from auditor.stats.intervals import MIN_SCORED
from auditor.traces.attacks.reidentification.chains import longest_chains, mean_chain
from auditor.traces.attacks.reidentification.keys import OVERLAP, shown_keys
from auditor.traces.attacks.reidentification.linking import Links
from auditor.traces.attacks.reidentification.sampling import Sampling, plan_sample
from auditor.traces.attacks.reidentification.scores import LIMITS, THRESHOLDS, Score, Stratum, score
from auditor.traces.attacks.reidentification.strata import strata
from auditor.traces.engines import Engine
from auditor.traces.table_stats import table_stats
from auditor.traces.trace import History, Trace

NAME = "reidentification"
KEY_LENGTHS = (1, 2, 3, 4, 5, 10, 20)
SHORT = 5
"""Longer keys are tried while no shorter one reaches an F1 of `SETTLED`."""
SETTLED = 0.99
OVERLAP_LENGTH = 4


def reidentify(trace: Trace, settings: Settings) -> list[Measurement]:
    if not trace.dynamic:
        return [Measurement(attack=NAME, missing="The target has no dynamic table.", applies=False)]
    table = trace.target.history.table or next(iter(trace.dynamic))
    if table not in trace.dynamic:
        missing = "The history's table is dropped. Name the one that holds the history now under `history`."
        return [Measurement(attack=NAME, subject=table, missing=missing)]
    return [_follow(trace, name, settings) for name in trace.histories or [table]]


def _follow(trace: Trace, table: str, settings: Settings) -> Measurement:
    history = trace.histories.get(table)
    if trace.dynamic[table].spec.protection != "none" and (settings.brief or not history):
        metrics = {"advantage": Metric(value=0.0)}
        return Measurement(attack=NAME, subject=table, metrics=metrics, facts={"protected": True})
    if history:
        return trace.cache.call(_measure, trace, history, settings)
    lacking = " and ".join(f"`{key}`" for key in ("user", "time") if getattr(trace.target, key) is None)
    missing = f"Links are made in time and scored against users: name the trace's {lacking} in the target."
    return Measurement(attack=NAME, subject=table, missing=missing)


def _measure(trace: Trace, history: History, settings: Settings) -> Measurement:
    settings.progress(f"Linking queries by {history.table}")
    table = trace.dynamic[history.table]
    coincidence = table_stats(trace, table).coincidence
    # Where every read looks the same, a key says nothing: the attack is the baseline, at any length.
    constant = coincidence == 1
    lengths = _key_lengths(history, longest=1 if constant else history.length or KEY_LENGTHS[-1])
    for denser in (1, 10):  # where few events join a history, a sample may hold too few users
        sampling = plan_sample(trace, denser, settings.rng(NAME, "sample"))
        # Long keys double the cost of a large sort, so they get their own where short ones should be unique.
        apart = not sampling.complete and coincidence**SHORT * trace.users < 1 - SETTLED
        with trace.engine.scope():
            linked = _linked(history, lengths, sampling, trace.engine, apart=apart)
            scores, links = _score_keys(linked, lengths, sampling, settings)
        enough = max(scored.linkable_users for scored in scores.values()) >= min(MIN_SCORED, trace.users)
        if enough or constant or sampling.complete:
            break
    strategies = {name: _strategy(s, lengths[name], len(scores), constant) for name, s in scores.items()}

    def merit(name: str) -> tuple[bool, float, float]:
        advantage = strategies[name].metrics["advantage"].value or 0
        return scores[name].linkable_users >= MIN_SCORED, advantage, scores[name].f1

    strongest = max(scores, key=merit)
    best = scores[strongest]
    facts: Facts = {
        **strategies[strongest].facts,
        "linkable_users": best.linkable_users,
        "sampled_share": sampling.key_share,
        "protected": table.spec.protection != "none",
    }
    curves = {}
    if best.linkable_users and not settings.brief:
        chains = longest_chains if sampling.complete else mean_chain
        followed, curve = chains(links[strongest], int(LIMITS[best.best]))
        facts, curves = facts | followed, best.curves() | curve
    return Measurement(
        attack=NAME,
        subject=history.table,
        metrics=strategies[strongest].metrics,
        strategies=strategies,
        strongest=strongest,
        baseline={"f1": best.baseline()},
        curves=curves,
        facts=facts,
        notes=tuple(_notes(trace, history, sampling, constant)),
        doubt=None if constant else _doubt(best),
    )


def _key_lengths(history: History, longest: int) -> dict[str, int]:
    """Shortest first."""
    lengths = [(f"last_{length}", length) for length in KEY_LENGTHS if length <= longest]
    if history.lists is not None:
        lengths.append((OVERLAP, max(1, min(OVERLAP_LENGTH, longest - 1))))
    return dict(sorted(lengths, key=lambda named: named[1]))


def _linked(
    history: History, lengths: dict[str, int], sampling: Sampling, engine: Engine, *, apart: bool
) -> Iterator[tuple[list[Stratum], Stratum]]:
    for _, group in groupby(lengths, key=lambda name: apart and lengths[name] > SHORT):
        together = {name: lengths[name] for name in group}
        yield from strata(shown_keys(history, together, sampling, engine), list(together), sampling, engine)


def _score_keys(
    linked: Iterator[tuple[list[Stratum], Stratum]],
    lengths: dict[str, int],
    sampling: Sampling,
    settings: Settings,
) -> tuple[dict[str, Score], dict[str, Links]]:
    """Leaves out the keys that no user shows twice, as they have nothing to link."""
    scores: dict[str, Score] = {}
    links: dict[str, Links] = {}
    for name, length in lengths.items():
        solid = [scored.f1 for scored in scores.values() if scored.linkable_users >= MIN_SCORED]
        if length > SHORT and max(solid, default=0) >= SETTLED:
            break
        attack, timing = next(linked)
        scored = score(attack, timing, sampled=not sampling.complete, rng=settings.rng(NAME, name))
        if scored.linkable_users or not scores:
            scores[name], links[name] = scored, attack[0].links
    return scores, links


def _strategy(scored: Score, length: int, strategies: int, constant: bool) -> Strategy:
    metrics = scored.metrics(strategies)
    if scored.linkable_users < MIN_SCORED:  # so few can keep a rule from passing, but not breach it
        metrics = {name: Metric(value=m.value, low=0.0, high=m.high) for name, m in metrics.items()}
    if constant:
        metrics["advantage"] = Metric(value=0.0)
    facts: Facts = {
        "key_length": length,
        "sightings": scored.sightings,
        "threshold_seconds": THRESHOLDS[scored.best],
        "baseline_f1": scored.baseline().value,
    }
    return Strategy(metrics=metrics, facts=facts)


def _doubt(best: Score) -> str | None:
    if best.linkable_users < MIN_SCORED:
        return (
            f"Only {best.linkable_users} users show a key twice, and {MIN_SCORED} are needed. "
            "Record a longer trace, in which users come back."
        )
    if best.baseline().value == 1:
        return (
            "Timing alone links every query, so what the table adds cannot be measured. "
            "Record a trace in which the visits of different users overlap."
        )
    return None


def _notes(trace: Trace, history: History, sampling: Sampling, constant: bool) -> Iterator[str]:
    if constant:
        yield (
            "Every read of this table looks the same, so its rows add nothing to timing. The observer still "
            "sees when a query ran and how many rows it read; pad histories to one length to hide the latter."
        )
    elif history.lists is not None:
        yield "Beside equal keys, the attacker also ties a list to the one that it grew from by one entry."
    if trace.dynamic[history.table].periods > 1:
        yield "The figures hold within the lifetime of one hash key. A rotation may break a chain of links."
    if not sampling.complete:
        yield (
            f"Estimated from {sampling.key_share:.2%} of the keys, each with all its sightings. The "
            "commonest keys and the timing baseline are estimated from slices of time that hold "
            f"{sampling.time_share:.2%} of the events."
        )
    if trace.target.sample:
        yield "The trace holds only some of the users. Among all, both keys and timing would link less well."


REIDENTIFICATION = Attack(
    name=NAME,
    metrics=(
        MetricSpec("advantage", "score", no_leak=0, brief=True),
        MetricSpec("f1", "score"),
        MetricSpec("precision", "share"),
        MetricSpec("recall", "share"),
        MetricSpec("unique_key_share", "share"),
    ),
    strategies=(*(f"last_{length}" for length in (1, 2, 3, 4, 5, 10, 20)), "overlap"),
    run=reidentify,
)
