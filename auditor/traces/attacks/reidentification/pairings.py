"""Finds what carries over from one of a user's queries to the next.

The attacker knows the system, and so which of its features do. The audit reads that from the first batch of
users: one figure for each signal, which is too little to overfit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from auditor.stats.intervals import Ints
from auditor.traces.attacks.signals import BatchView, Signal

MIN_KAPPA = 0.05
"""A pairing whose agreement within users exceeds chance by less only adds noise to a joint key."""
SCREENED = 500
"""The queries on which steps and other tables are proposed. An agreement of `MIN_KAPPA` shows 25 times."""
SUBSETS = 6
"""Random subsets of the unsteady pairings that are tried, of each of three sizes."""
STEADY = 0.95
"""A pairing that agrees this often is part of every joint key."""


class Pairing(NamedTuple):
    """A signal of a query, and the signal of its user's previous query that it tends to equal."""

    probe: Signal
    offer: Signal


def find_pairings(view: BatchView, rng: np.random.Generator) -> dict[Pairing, float]:
    """Return each signal's best pairing with its agreement, if that is higher within users than between them.

    A signal may stay as it is, move by a fixed step as a counter does, or come from another table, as a
    "previous item" does.
    """
    if not view.repeats.any():
        return {}
    signals = [signal for name in view.trace.tables for signal in view.signals(name)]
    weight = view.weight * view.repeats
    screened = rng.choice(len(weight), SCREENED, p=weight / weight.sum())
    previous = np.array([view.values(signal)[screened - 1] for signal in signals])
    found = {}
    for signal in signals:
        values = view.values(signal)
        if (values == values[0]).all():
            continue
        candidates = [Pairing(signal, signal), *_stepped(view, signal, screened)]
        elsewhere = np.array([other.table != signal.table for other in signals])
        hits = ((previous == values[screened]) & (previous != 0)).mean(axis=1) * elsewhere
        if hits.max() > MIN_KAPPA:
            candidates.append(Pairing(signal, signals[hits.argmax()]))
        kappa, agreement, best = max((*_agreement(view, pairing), -n) for n, pairing in enumerate(candidates))
        if kappa > MIN_KAPPA:
            found[candidates[-best]] = agreement
    return found


def subsets_of(pairings: dict[Pairing, float], rng: np.random.Generator) -> list[list[Pairing]]:
    """Return all pairings together, and then the steady ones with ever fewer of the others."""
    ranked = sorted(pairings, key=lambda pairing: -pairings[pairing])
    steady = sum(share >= STEADY for share in pairings.values())
    unsteady = len(ranked) - steady
    chosen = [tuple(range(unsteady)), (0,)[:unsteady], ()]
    for size in sorted({-(-unsteady * quarters // 4) for quarters in (3, 2, 1)}):
        drawn = (sorted(rng.choice(unsteady, size, replace=False).tolist()) for _ in range(SUBSETS))
        chosen += [tuple(range(size)), *map(tuple, drawn)]
    places = sorted(set(chosen), key=lambda subset: (-len(subset), subset))
    subsets = (ranked[:steady] + [ranked[steady + place] for place in subset] for subset in places)
    return [subset for subset in subsets if subset]


def tables_of(pairings: Sequence[Pairing]) -> tuple[str, ...]:
    """List the tables that some pairings read, in their order."""
    return tuple(dict.fromkeys(signal.table for pairing in pairings for signal in pairing))


def _stepped(view: BatchView, signal: Signal, screened: Ints) -> Iterator[Pairing]:
    """Yield the pairing of a count or a single row with itself less its commonest step, if it has one."""
    if signal.table in view.trace.static or (signal.kind == "rows" and view.counts(signal.table).max() > 1):
        return
    single = replace(signal, kind="entry") if signal.kind == "rows" else signal
    numbers, _ = view.numbers(single)
    changes = numbers[screened] - numbers[screened - 1]
    steps, times = np.unique(changes[changes != 0], return_counts=True)
    if times.max(initial=0) > MIN_KAPPA * SCREENED:
        yield Pairing(replace(single, less=int(steps[times.argmax()])), single)


def _agreement(view: BatchView, pairing: Pairing) -> tuple[float, float]:
    """Return Cohen's kappa, and the share of agreement, between a query and its user's previous one."""
    probe, offer = view.values(pairing.probe), view.values(pairing.offer)
    within, between = view.agreement(probe, offer), view.agreement(probe, np.roll(offer, len(offer) // 2))
    return (within - between) / max(1 - between, 1e-9), within
