"""Chooses the keys that the attacker tries on a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from auditor.traces.attacks.reidentification import keys
from auditor.traces.attacks.reidentification.pairings import (
    STEADY,
    Pairing,
    find_pairings,
    subsets_of,
    tables_of,
)
from auditor.traces.attacks.signals import BatchView, Signal
from auditor.traces.queries import count_ranges, padded_count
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
    spare: bool = False
    """It is skipped if an earlier one of its group links all, which saves time on many tables."""


TIMING = Matcher("timing", (), keys.same_time)


def plan_matchers(view: BatchView, rng: np.random.Generator) -> tuple[list[Matcher], list[Matcher]]:
    """Return the matchers for the history's table, and those for all other tables and for their joint key."""
    history, pairings = view.trace.target.history_table, find_pairings(view, rng)
    own = {pairing: share for pairing, share in pairings.items() if tables_of([pairing]) == (history,)}
    others = {pairing: share for pairing, share in pairings.items() if pairing not in own}
    steady = [pairing for pairing, share in others.items() if share >= STEADY]
    if others:  # the history's rows are a finding of their own, but its length belongs with the other counts
        others |= {pairing: share for pairing, share in own.items() if pairing.offer.kind == "count"}
    for_others = [*_joint(others, rng), *_other_tables(view, steady)]
    if history is None or history not in view.trace.dynamic:
        return [], for_others
    for_history = [
        *_history(view.trace, history, steady),
        *_content(view, history),
        *_counts(view, [history]),
    ]
    if any(pairing.offer.kind == "entry" for pairing in own) or len(own) > 1:
        for_history += _joint(own, rng)
    if steady and shows_rows(view.trace, history) and not rereads(view.trace, history):
        for_history.append(_by_pairings("history_and_profile", [[*_same_rows([history]), *steady]]))
    return for_history, for_others


def shows_rows(trace: Trace, name: str) -> bool:
    """Tell whether the observer can tell some reads of a table apart."""
    table = trace.tables[name]
    swept = table.verified and table.verification and table.verification.method == "scan"
    return not table.spec.hides_rows and not swept and table_stats(trace, table).rows > 1


def tells_by_rows(trace: Trace, name: str) -> bool:
    """Tell whether a table's rows may say something of a user, which those of a verified ORAM do not."""
    return shows_rows(trace, name) and not trace.tables[name].verified


def count_varies(trace: Trace, name: str) -> bool:
    """Tell whether the observer counts more reads of a dynamic table in some queries than in others."""
    return not padded_count(trace.dynamic[name].spec) and (n := count_ranges(trace)[name]).low != n.high


def longest_history(trace: Trace) -> int:
    """Return the most entries of an assumed history that a key holds."""
    return trace.target.history.length or KEY_LENGTHS[-1]


def rereads(trace: Trace, name: str) -> bool:
    """Tell whether queries are assumed to read a table's earlier rows again, which the trace omits."""
    history, table = trace.target.history, trace.dynamic.get(name)
    if table is None or history.length == 0 or (history.table in trace.dynamic and history.table != name):
        return False
    return not (name in trace.recorded.whole_histories or table.verified or table.spec.physical)


def _history(trace: Trace, name: str, steady: Sequence[Pairing]) -> list[Matcher]:
    """Return the matchers for a history that the trace holds as single events."""
    if not rereads(trace, name):
        return []
    stated, spec = trace.target.history.length, trace.dynamic[name].spec
    if not shows_rows(trace, name):
        if not stated or padded_count(spec):
            return []
        key = partial(keys.history_length, table=name, length=stated)
        return [Matcher("history_length", (name,), key, assumes_history=True)]

    def last(strategy: str, length: int, beside: Sequence[Pairing] = ()) -> Matcher:
        key = partial(keys.last_entries, tables=[name], length=length, beside=beside)
        return Matcher(
            strategy, tables_of([*_same_rows([name]), *beside]), key, assumes_history=True, key_length=length
        )

    longest = longest_history(trace)
    matchers = [last(f"last_{length}", length) for length in KEY_LENGTHS if length <= longest]
    if longest not in KEY_LENGTHS:
        matchers.append(last("whole_history", longest))
    return [*matchers, last("history_and_profile", longest, steady)] if steady else matchers


def _other_tables(view: BatchView, steady: Sequence[Pairing]) -> list[Matcher]:
    """Return the matchers for each table but the history's, and for all their rows, counts and histories."""
    trace = view.trace
    others = [name for name in trace.tables if name != trace.target.history_table]
    matchers, shown = [], [name for name in others if shows_rows(trace, name)]
    if len(shown) > 1 and not trace.dynamic.keys().isdisjoint(shown):
        matchers.append(_by_pairings("rows", [_same_rows(shown)]))
    if any(Signal(name, "count") in view.signals(name) for name in others):
        matchers += _counts(view, list(trace.dynamic))
    if assumed := [name for name in shown if rereads(trace, name)]:
        length = longest_history(trace)
        key = partial(keys.last_entries, tables=assumed, length=length, beside=steady)
        matchers.append(Matcher("histories", tuple(assumed), key, assumes_history=True, key_length=length))
    singly = (matcher for name in others if name in trace.dynamic for matcher in _content(view, name))
    return [*matchers, *(replace(matcher, spare=True) for matcher in singly)]


def _content(view: BatchView, name: str) -> list[Matcher]:
    """Return the matchers for the rows that the trace records of a dynamic table."""
    if not shows_rows(view.trace, name):
        return []
    matchers = [_by_pairings("rows", [_same_rows([name])])]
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


def _joint(pairings: dict[Pairing, float], rng: np.random.Generator) -> list[Matcher]:
    return [_by_pairings("joint", subsets_of(pairings, rng))] if pairings else []


def _by_pairings(strategy: str, subsets: Sequence[Sequence[Pairing]]) -> Matcher:
    return Matcher(strategy, tables_of(subsets[0]), partial(keys.paired, subsets=subsets))


def _same_rows(names: Sequence[str]) -> list[Pairing]:
    return [Pairing(Signal(name), Signal(name)) for name in names]
