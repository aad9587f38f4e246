"""Finds the people who keep a schedule by which an observer can pick their queries out of all the traffic.

A schedule is a fixed period between visits, or a fixed point of the minute, the hour or the day. It singles a
person out only if few other queries fit it too: in dense traffic, or among people who all come at the full
hour, it tells nothing. Each test is made at several tolerances, since timers differ in their jitter.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from auditor.traces.attacks.reidentification.chance import (
    ALPHA,
    MAX_HOLDERS,
    MIN_QUERIES,
    beyond_chance,
    tail,
)
from auditor.traces.attacks.reidentification.rare_marks import Users, marked_by_clock
from auditor.traces.segments import Flags, run_starts
from auditor.traces.trace import DAY, HOUR, SECOND

if TYPE_CHECKING:
    from auditor.stats.intervals import Ints
    from auditor.traces.engines import Engine
    from auditor.traces.io.recorded import Recorded

TOLERANCES = (*(SECOND // part for part in (1000, 100, 10)), *(n * SECOND for n in (1, 5, 30, 150, 600)))
CYCLES = (SECOND, 60 * SECOND, HOUR, DAY)
MAX_SLOTS = 4_000_000
"""A trace of more events is cut into at most this many slots of time, which bounds the finest tolerance."""
MIN_SHARE = 0.2
"""A schedule holds this share of a user's visits, or of their gaps of about its length."""
PUNCTUAL = 60 * SECOND
"""Beyond this tolerance a mere routine gives some equal gaps, and a period must hold half of them."""
PEAK = 3
"""Without a timer, one gap is at most this much likelier than if gaps were even within their octave."""
VISIT = 1800 * SECOND
"""The pause that ends a visit, as usual in web analytics."""
SHARED = -1


def marked_by_times(engine: Engine, recorded: Recorded) -> tuple[Users, Users]:
    """Return the users who come at a rare hour of the day, and those who keep a weekday or a schedule."""
    first, last = recorded.span or (0, 0)
    fitting = (t for t in TOLERANCES if min(recorded.events, (last - first) // t) <= MAX_SLOTS)
    slot, midnight = next(fitting, TOLERANCES[-1]), first // DAY * DAY
    in_slots = {"slot": f"div(`time` - ({midnight}), {slot})"}
    lines = engine.compute(recorded.lines.drop_nulls("time"), in_slots, keep=["user"])
    figures = {"someone": "min(`user`)", "alone": "min(`user`) = max(`user`) AND count(`user`) = count(*)"}
    slots = engine.collect(engine.aggregate(lines, ["slot"], figures))
    slots = slots.take(np.argsort(slots["slot"]))
    ids = slots["someone"].combine_chunks().dictionary_encode()
    time, someone = np.asarray(slots["slot"]) * slot, np.asarray(ids.indices.fill_null(SHARED), np.int64)

    def by_clock(part: int, cycle: int) -> Users:
        # One user of each slot nearly always shows that no part is rare, which spares a pass over the trace.
        seen = np.sort((time % cycle // part << 32 | someone)[someone != SHARED])
        holders = np.bincount(seen[run_starts(seen)] >> 32)
        rare = ((holders > 0) & (holders <= MAX_HOLDERS)).any()
        return marked_by_clock(engine, recorded, part, cycle) if rare else Users()

    user = np.where(np.asarray(slots["alone"].fill_null(False)), someone, SHARED)
    scheduled = _with_schedule(time, user) if (user != SHARED).sum() > MIN_QUERIES else set()
    by_schedule = Users(ids.dictionary.take(np.array(sorted(scheduled), np.int64)).to_pylist())
    return by_clock(HOUR, DAY), by_clock(DAY, 7 * DAY) | by_schedule


def _with_schedule(time: Ints, user: Ints) -> set[int]:
    """Return the users with a fixed period or phase, given the sole user of each slot of time in order."""
    tick, found = int(np.gcd.reduce(np.diff(time))), set[int]()
    tolerances = {max(tolerance, tick) for tolerance in TOLERANCES}
    stays = _stays_long(time[user != SHARED], user[user != SHARED])
    for tolerance in tolerances:
        # A visit is a run of one user's slots, each within the tolerance of the last.
        apart = np.diff(time, prepend=time[0] - 2 * tolerance, append=time[-1] + 2 * tolerance) > tolerance
        starts = np.flatnonzero(run_starts(user) | apart[:-1])
        order = np.sort(user[starts] << 32 | np.arange(len(starts))) & (2**32 - 1)  # by user, then time
        when, who = time[starts[order]], user[starts[order]]
        alone = (apart[starts] & apart[np.append(starts[1:], len(time))])[order] & (who != SHARED)
        if tolerance < TOLERANCES[-1] or tolerance == tick:  # any routine keeps a period to half an hour
            found.update(_with_period(when[alone], who[alone], stays, tolerance, len(tolerances)))
        # A burst, even one that others interrupt, hits a point of a cycle only once.
        fresh = run_starts(who) | (who == SHARED) | (np.diff(when, prepend=0) > 2 * tolerance)
        # So does a short visit at an even pace, which is left to the search for periods.
        fresh &= ~_paced(when, who, tolerance) | stays[who]
        for cycle in (cycle for cycle in CYCLES if cycle > 10 * tolerance):
            found.update(_with_phase(when[fresh], who[fresh], cycle, tolerance, len(tolerances)))
    return found


def _paced(time: Ints, user: Ints, tolerance: int) -> Flags:
    """Mark the queries that follow a gap within a visit which is as long as the gap before or after it."""
    gap = np.diff(time, prepend=0)
    within = ~run_starts(user) & (user != SHARED) & (gap < VISIT)
    even = within[1:] & within[:-1] & (abs(np.diff(gap)) <= 2 * tolerance)
    paced: Flags = np.append(even, False) | np.append(False, even)
    return paced


def _stays_long(time: Ints, user: Ints) -> Flags:
    """Tell for each user whether a visit of theirs lasts half a day."""
    order = np.argsort(user, kind="stable")
    time, user = time[order], user[order]
    starts = np.flatnonzero(run_starts(user) | (np.diff(time, prepend=0) > VISIT))
    lengths = np.maximum.reduceat(time, starts) - time[starts]
    return np.bincount(user[starts], 2 * lengths >= DAY).astype(bool)


def _with_period(time: Ints, user: Ints, stays: Flags, tolerance: int, searches: int) -> Iterator[int]:
    """Yield the users whose visits, with nobody else's near them, follow each other at one fixed gap."""
    again = ~run_starts(user)[1:]
    user, gap = user[1:][again], np.diff(time)[again]
    steps = np.minimum(gap // tolerance, 2**38)
    keys = np.sort(user << 40 | steps)
    # A period is a window of three steps, which holds a timer's gaps wherever rounding puts them.
    hits = np.searchsorted(keys, keys + 2, "right") - np.arange(len(keys))
    often = np.flatnonzero(run_starts(keys) & (hits >= MIN_QUERIES))
    start, hits = keys[often], hits[often]
    user, steps = start >> 40, start & (2**40 - 1)
    octave = np.searchsorted(keys, start + steps // 3 + 2, "right") - np.searchsorted(
        keys, start - steps // 3
    )
    chance = PEAK * 3 / (2 * (steps // 3) + 3)
    least = MIN_SHARE if tolerance < PUNCTUAL else 0.5
    fixed = (hits >= least * octave) & (tail(hits - 1, octave - 1, chance) * len(keys) * searches <= ALPHA)
    if not fixed.any():
        return
    user, steps, hits, everyones = user[fixed], steps[fixed], hits[fixed], np.sort(keys & (2**40 - 1))
    total = np.searchsorted(everyones, steps + 2, "right") - np.searchsorted(everyones, steps)
    # A short period that many share is the application's pace within a visit. Like the nearness of a visit's
    # queries it belongs to the baseline, unless it follows someone for a day in all, and half of one on end.
    lasting = (steps * tolerance >= VISIT) | ((hits * steps * tolerance >= DAY) & stays[user])
    yield from user[lasting | (hits * MAX_HOLDERS >= total)].tolist()


def _with_phase(time: Ints, user: Ints, cycle: int, tolerance: int, searches: int) -> Iterator[int]:
    """Yield the users who keep to one point of a cycle, and make a quarter of all visits at that point."""
    visits, points = np.bincount(user - SHARED), cycle // tolerance
    point = time // tolerance % points
    # One point alone, and two side by side in both ways, for a timer that falls on their border.
    for marks in (point, point // 2, (point + 1) % points // 2):
        keys, own = np.unique((user << 32 | marks)[user != SHARED], return_counts=True)
        often = (own >= MIN_QUERIES) & (own >= MIN_SHARE * visits[(keys >> 32) - SHARED])
        if often.any():
            owner, mark, own = keys[often] >> 32, keys[often] & (2**32 - 1), own[often]
            ordered = np.sort(marks)
            total = np.searchsorted(ordered, mark, "right") - np.searchsorted(ordered, mark)
            share, tests = visits[owner - SHARED] / len(time), len(time) * searches * 3 * len(CYCLES)
            yield from owner[(own * MAX_HOLDERS >= total) & beyond_chance(own, total, share, tests)].tolist()
