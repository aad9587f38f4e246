"""Chooses the keys that the attacker tries on a trace.

The attacker knows the system, and so which signals tend to stay the same for a user. The audit reads that
from the first batch of users: one figure for each signal, which is too little to overfit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from auditor.traces.attacks.reidentification import keys
from auditor.traces.attacks.signals import BatchView, Signal
from auditor.traces.queries import padded_count
from auditor.traces.table_stats import table_stats

if TYPE_CHECKING:
    from auditor.traces.attacks.reidentification.keys import Key
    from auditor.traces.trace import Trace

KEY_LENGTHS = (1, 2, 3, 4, 5, 10, 20)
"""Hashemi et al. use 1 to 5. The longer ones see through coarse tables and pages."""
STRATEGIES = (
    *(f"last_{length}" for length in KEY_LENGTHS),
    *("whole_history", "history_length", "history_and_profile", "histories"),
    *("rows", "overlap", "similar", "read_counts", "joint"),
)
MIN_KAPPA = 0.05
"""A signal whose agreement within users exceeds chance by less only adds noise to a joint key."""
STEADY = 0.95
"""A signal that agrees this often is part of every joint key."""
SUBSETS = 6
"""Random subsets of the other signals that are tried, of each of three sizes."""
MAX_STEPS = 8
"""Changes of the read counts that are tried, commonest first."""


@dataclass(frozen=True, eq=False)
class Matcher:
    """One way of linking: a strategy, applied to some tables."""

    strategy: str
    tables: tuple[str, ...]
    keys: Callable[[BatchView], Iterator[Key]]
    assumes_history: bool = False
    key_length: int | None = None


TIMING = Matcher("timing", (), keys.same_time)


def plan_matchers(view: BatchView, rng: np.random.Generator) -> tuple[list[Matcher], list[Matcher]]:
    """Return the matchers for the history's table, and those for all other tables and for their joint key."""
    trace, history = view.trace, view.trace.target.history_table
    others = [name for name in trace.tables if name != history]
    agreeing = _agreeing(view, [signal for name in others for signal in view.signals(name)])
    steady = [signal for signal, share in agreeing.items() if share >= STEADY]
    own, rest = [], [matcher for name in others if name in trace.dynamic for matcher in _content(view, name)]
    if history and history in trace.dynamic:
        agreeing_own = _agreeing(view, view.signals(history))
        own = [*_history(trace, history, steady), *_content(view, history), *_counts(view, [history])]
        if len(agreeing_own) > 1 or any(signal.kind == "entry" for signal in agreeing_own):
            own += _joint(agreeing_own, rng)
        if steady and shows_rows(trace, history) and not rereads(trace, history):
            both = [Signal(history), *steady]
            own.append(
                Matcher("history_and_profile", _tables(both), partial(keys.same_signals, subsets=[both]))
            )
        if agreeing:
            agreeing |= {signal: share for signal, share in agreeing_own.items() if signal.kind == "count"}
    rest += _joint(agreeing, rng)
    if any(Signal(name, "count") in view.signals(name) for name in others):
        rest += _counts(view, list(trace.dynamic))
    if assumed := [name for name in others if rereads(trace, name) and shows_rows(trace, name)]:
        length = trace.target.history.length or KEY_LENGTHS[-1]
        key = partial(keys.last_entries, tables=assumed, length=length, beside=steady)
        rest.append(Matcher("histories", tuple(assumed), key, assumes_history=True, key_length=length))
    return own, rest


def shows_rows(trace: Trace, name: str) -> bool:
    """Tell whether the observer can tell some reads of a table apart."""
    table = trace.tables[name]
    swept = table.verified and table.verification and table.verification.method == "scan"
    return not table.spec.hides_rows and not swept and table_stats(trace, table).rows > 1


def rereads(trace: Trace, name: str) -> bool:
    """Tell whether queries are assumed to read a table's earlier rows again, which the trace omits."""
    history, table = trace.target.history, trace.dynamic.get(name)
    if table is None or history.length == 0 or (history.table in trace.dynamic and history.table != name):
        return False
    return not (name in trace.recorded.whole_histories or table.verified or table.spec.recorded == "physical")


def _history(trace: Trace, name: str, steady: Sequence[Signal]) -> list[Matcher]:
    """Return the matchers for a history that the trace holds as single events."""
    if not rereads(trace, name):
        return []
    stated, spec = trace.target.history.length, trace.dynamic[name].spec
    if not shows_rows(trace, name):
        if not stated or padded_count(spec):
            return []
        key = partial(keys.history_length, table=name, length=stated)
        return [Matcher("history_length", (name,), key, assumes_history=True)]

    def last(strategy: str, length: int, beside: Sequence[Signal] = ()) -> Matcher:
        key = partial(keys.last_entries, tables=[name], length=length, beside=beside)
        return Matcher(strategy, (name, *_tables(beside)), key, assumes_history=True, key_length=length)

    longest = stated or KEY_LENGTHS[-1]
    matchers = [last(f"last_{length}", length) for length in KEY_LENGTHS if length <= longest]
    if longest not in KEY_LENGTHS:
        matchers.append(last("whole_history", longest))
    return [*matchers, last("history_and_profile", longest, steady)] if steady else matchers


def _content(view: BatchView, name: str) -> list[Matcher]:
    """Return the matchers for the rows that the trace records of a dynamic table."""
    if not shows_rows(view.trace, name):
        return []
    matchers = [Matcher("rows", (name,), partial(keys.same_signals, subsets=[[Signal(name)]]))]
    if (longest := int(view.counts(name).max())) > 1:
        matchers.append(Matcher("similar", (name,), partial(keys.similar_sets, table=name)))
        if name in view.trace.recorded.several:
            matchers.append(Matcher("overlap", (name,), partial(keys.overlaps, table=name, longest=longest)))
    return matchers


def _counts(view: BatchView, names: Sequence[str]) -> list[Matcher]:
    varying = tuple(name for name in names if Signal(name, "count") in view.signals(name))
    if not varying:
        return []
    changes = np.array([np.diff(view.counts(name))[view.repeats[1:]] for name in varying])
    _, first, kind = np.unique(keys.count_hashes(list(changes)), return_index=True, return_inverse=True)
    commonest = np.argsort(-np.bincount(kind, view.weight[view.repeats]), kind="stable")[:MAX_STEPS]
    steps = list(changes.T[first[commonest]])
    return [Matcher("read_counts", varying, partial(keys.stepped_counts, tables=varying, steps=steps))]


def _joint(agreeing: dict[Signal, float], rng: np.random.Generator) -> list[Matcher]:
    """Return a matcher that tries all signals together, and then ever fewer of the unsteady ones."""
    if not agreeing:
        return []
    ranked = sorted(agreeing, key=lambda signal: -agreeing[signal])
    steady = sum(share >= STEADY for share in agreeing.values())
    unsteady = len(ranked) - steady
    chosen = [tuple(range(unsteady)), (0,)[:unsteady], ()]
    for size in {-(-unsteady * quarters // 4) for quarters in (3, 2, 1)}:
        drawn = (sorted(rng.choice(unsteady, size, replace=False).tolist()) for _ in range(SUBSETS))
        chosen += [tuple(range(size)), *map(tuple, drawn)]
    places = sorted(set(chosen), key=lambda subset: (-len(subset), subset))
    subsets = [ranked[:steady] + [ranked[steady + place] for place in subset] for subset in places]
    return [
        Matcher("joint", _tables(ranked), partial(keys.same_signals, subsets=list(filter(None, subsets))))
    ]


def _agreeing(view: BatchView, signals: Sequence[Signal]) -> dict[Signal, float]:
    """Return the signals that agree within users more than between them, each with its agreement."""
    found = {}
    for signal in signals:
        values = view.values(signal)
        if (values == values[0]).all():
            continue
        within = view.agreement(values, values)
        between = view.agreement(values, np.roll(values, len(values) // 2))
        if within - between > MIN_KAPPA * (1 - between):
            found[signal] = within
    return found


def _tables(signals: Sequence[Signal]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(signal.table for signal in signals))
