"""Synthetic traces for identification and re-identification: planted leaks, and twins without one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

USERS, HOUR, DAY = 200, 3600, 86_400
STATIC, OPEN, ORAM = {"role": "static"}, {"role": "dynamic"}, {"role": "dynamic", "protection": "oram"}


class Draw:
    """One trace in the making. Its events are ordered by user and, as a rule, by time."""

    def __init__(self, rng: Generator, queries: int) -> None:
        self.rng, self.queries, self.events = rng, queries, USERS * queries
        self.user, self.step = np.divmod(np.arange(self.events), queries)
        self.time = np.zeros(self.events, int)


Cells = Callable[[Draw], Any]
"""Gives a cell for each event."""
Table = tuple[Mapping[str, object], Cells]


def any_time(d: Draw) -> Any:
    return np.sort(d.rng.integers(30 * DAY, size=(USERS, d.queries))).ravel()


class Scenario(NamedTuple):
    metric: str
    """The figure that the scenario is about."""
    leaks: bool
    tables: Mapping[str, Table]
    history: object = "none"
    queries: int = 8
    """Of each user."""
    times: Cells = any_time
    lacking: Mapping[str, Cells] = {}
    """Marks the events that have no `user`, or no `time`."""


def random_rows(rows: int) -> Cells:
    return lambda d: d.rng.integers(rows, size=d.events)


def popular_rows(d: Draw) -> Any:
    return d.rng.zipf(1.3, d.events) % 5000


def fixed(cell: int) -> Cells:
    return lambda d: np.full(d.events, cell)


def profiles(rows: int, lowest: int = 0) -> Cells:
    return lambda d: lowest + d.rng.integers(rows, size=USERS)[d.user]


def buckets(sizes: list[int]) -> Cells:
    return lambda d: d.rng.permutation(np.repeat(np.arange(len(sizes)), sizes))[d.user]


def lists(lengths: Cells, rows: int = 5000) -> Cells:
    return lambda d: [d.rng.integers(rows, size=length + 1) for length in lengths(d)]


def first(users: int, every: int = 1) -> Cells:
    """Mark the events of the first users, or one in `every` of them."""
    return lambda d: (d.user < users) & (d.step % every == 0)


def at_random(share: float) -> Cells:
    return lambda d: d.rng.random(d.events) < share


def where(chosen: Cells, theirs: Cells, others: Cells) -> Cells:
    return lambda d: [a if own else b for own, a, b in zip(chosen(d), theirs(d), others(d), strict=True)]


def windows(d: Draw) -> list[Any]:
    """The last 10 entries of a history that each query extends by a basket of 1 to 6."""
    ends = 10 + d.rng.integers(1, 7, (USERS, d.queries)).cumsum(1)
    bought = d.rng.integers(5000, size=(USERS, ends.max()))
    return [bought[user, end - 10 : end] for user, end in zip(d.user, ends.ravel(), strict=True)]


def shuffled_windows(d: Draw) -> list[Any]:
    return [d.rng.permutation(window) for window in windows(d)]


def bundles(d: Draw) -> list[Any]:
    """Random items, each of which reads three rows."""
    return [np.ravel(3 * items[:, None] + np.arange(3)) for items in lists(random_rows(20), 300)(d)]


def with_a_row(row: Cells, others: Cells) -> Cells:
    return lambda d: [d.rng.permutation([own, *rest]) for own, rest in zip(row(d), others(d), strict=True)]


def visits(d: Draw) -> Any:
    """Visits of eight queries about half a minute apart, mostly in the afternoon."""
    days, hours = d.rng.integers(7, size=d.events // 8), d.rng.normal(15, 3, d.events // 8)
    gaps = 1 + d.rng.lognormal(3, 0.7, (d.events // 8, 8))
    return ((days * DAY + hours * HOUR)[:, None] + gaps.cumsum(1)).astype(int).ravel()


def refreshes(d: Draw) -> Any:
    """A visit a day, of eight queries that are 25 minutes apart."""
    starts = d.step // 8 * DAY + d.rng.integers(20 * HOUR, size=d.events // 8).repeat(8)
    return profiles(300)(d) * DAY + starts + 1500 * (d.step % 8)


def timer(period: int, jitter: int = 0) -> Cells:
    return lambda d: profiles(DAY)(d) + d.step * period + d.rng.integers(jitter + 1, size=d.events)


def at_points(cycle: int, point: Cells) -> Cells:
    return lambda d: any_time(d) // cycle * cycle + point(d)


def _scenarios(metric: str) -> Callable[..., Scenario]:
    def scenario(leaks: bool, **given: Any) -> Scenario:
        options = {name: given.pop(name) for name in Scenario._field_defaults if name in given}
        return Scenario(metric, leaks, given, **options)

    return scenario


_k, _average, _few = map(_scenarios, ("min_k", "advantage", "fingerprinted_users"))
FIVES, NOISE, HIDDEN = (STATIC, buckets([5] * 40)), (OPEN, random_rows(200)), (ORAM, random_rows(200))
TWENTY, TEN_RANDOM = random_rows(20), lists(fixed(9))


def _pair(chosen: Cells) -> dict[str, Table]:
    return dict.fromkeys("ab", (OPEN, where(chosen, fixed(7), TWENTY)))


def _late(users: int) -> Cells:
    return lambda d: (d.user < users) & (d.step == d.queries - 1)


def _weekdays(days: Cells) -> Cells:
    return lambda d: (7 * d.step + days(d)) * DAY + random_rows(DAY)(d)


def _pseudonyms(d: Draw) -> Any:
    return d.rng.integers(10**6, size=d.events // 4).repeat(4)


def _lines_at_once(d: Draw) -> Any:
    """The first user's queries have 3 to 5 lines each."""
    times = any_time(d)
    times[: d.queries] = times[: d.queries].repeat(3 + np.arange(d.queries) % 3)[: d.queries]
    return times


SCENARIOS = {
    "buckets of 5": _k(False, a=FIVES),
    "buckets of 5, beside random rows and lengths": _k(
        False, a=FIVES, b=(OPEN, random_rows(2)), c=(ORAM, lists(random_rows(3)))
    ),
    "one bucket of 2": _k(True, a=(STATIC, buckets([2, 98, 100]))),
    "one bucket of 2 in a dynamic table": _k(True, a=(OPEN, buckets([2, 98, 100]))),
    "one bucket of 2 in a list's length": _k(True, a=(ORAM, lists(buckets([2, 98, 100])))),
    "random rows in three tables": _average(False, a=NOISE, b=NOISE, c=(OPEN, random_rows(10**6))),
    "random lengths of three protected lists": _average(False, **dict.fromkeys("abc", (ORAM, lists(TWENTY)))),
    "random lists": _average(False, a=(OPEN, lists(TWENTY, 300))),
    "a profile of two values": _average(False, a=NOISE, b=(STATIC, profiles(2))),
    "a history of 1 among 4 items": _average(False, history={"length": 1}, a=(OPEN, random_rows(4))),
    "a history of 1 among 170 items": _average(True, history={"length": 1}, a=(OPEN, random_rows(170))),
    "a device among 100": _average(True, a=HIDDEN, b=(OPEN, profiles(100))),
    "three profiles that link only together": _average(
        True, a=(STATIC, profiles(4)), b=(OPEN, profiles(5)), c=(OPEN, profiles(5)), d=NOISE
    ),
    "steady lengths of two protected lists": _average(
        True, **dict.fromkeys("ab", (ORAM, lists(profiles(10))))
    ),
    "sliding windows, for a quarter of the users": _average(
        True, a=(OPEN, where(first(55), windows, TEN_RANDOM))
    ),
    "shuffled windows, for half of the users": _average(
        True, a=(OPEN, where(first(95), shuffled_windows, TEN_RANDOM))
    ),
    # Marks in the reads
    "popular rows in two tables": _few(False, queries=40, **dict.fromkeys("ab", (OPEN, popular_rows))),
    "random items of three rows each": _few(False, a=(OPEN, bundles)),
    "ten users with one pair of common rows": _few(False, **_pair(first(10))),
    "five users with one row, among dummies": _few(
        False, queries=24, a=(OPEN, with_a_row(where(first(5), fixed(-1), NOISE[1]), lists(fixed(8), 200)))
    ),
    "rows of the hour and the weekday, in visits": _few(
        False,
        queries=24,
        times=visits,
        a=(OPEN, lambda d: d.time // HOUR % 24),
        b=(OPEN, lambda d: d.time // DAY % 7),
    ),
    "a row for each hour of the week, with one visit each": _few(
        False, times=visits, a=(OPEN, lambda d: d.time // HOUR % 168)
    ),
    "one user with a row of their own": _few(True, a=(OPEN, where(first(1), fixed(-1), NOISE[1]))),
    "one user with a pair of common rows": _few(True, **_pair(first(1))),
    "one user with such a pair in a third of their queries": _few(True, queries=30, **_pair(first(1, 3))),
    "one user with a row of their own in a tenth of their queries": _few(
        True, queries=60, a=(OPEN, where(first(1, 10), fixed(-1), NOISE[1]))
    ),
    "one user with a row that others read now and then": _few(
        True, queries=16, a=(OPEN, where(first(1), fixed(7), NOISE[1]))
    ),
    "one user with two common rows among dummies": _few(
        True,
        queries=16,
        a=(
            OPEN,
            with_a_row(_pair(first(1))["a"][1], with_a_row(where(first(1), fixed(30), TWENTY), TEN_RANDOM)),
        ),
    ),
    "one user with a common row, in a profile of 10": _few(
        True, queries=24, a=(OPEN, where(first(1), fixed(3), random_rows(12))), b=(STATIC, buckets([10] * 20))
    ),
    "one user with a common row and a common list length": _few(
        True,
        a=(OPEN, where(first(1), fixed(7), TWENTY)),
        b=(ORAM, lists(where(first(1), fixed(7), TWENTY))),
    ),
    "one user with several single events at once": _few(True, queries=32, times=_lines_at_once, a=NOISE),
    "one user with a shuffled window": _few(True, a=(OPEN, where(first(1), shuffled_windows, TEN_RANDOM))),
    "one user with a new pseudonym every 4 queries": _few(
        True, queries=16, a=(OPEN, where(first(1), _pseudonyms, NOISE[1]))
    ),
    "one user who reads 8 rare rows three times over": _few(
        True, queries=24, a=(OPEN, where(first(1), lambda d: 200 + d.step % 8, NOISE[1]))
    ),
    "rare rows that are read again at random": _few(False, queries=48, a=(OPEN, lists(random_rows(3), 8000))),
    "one user with a list that outgrows all others": _few(
        True, queries=16, a=(ORAM, lists(where(first(1), lambda d: 46 + d.step, random_rows(46)), 2))
    ),
    "one user with a history of rare items": _few(
        True, history={"length": 1}, a=(OPEN, where(first(1), random_rows(10**6), random_rows(2)))
    ),
    "profiles that a few users change once": _few(
        False, a=(STATIC, where(_late(10), profiles(4), profiles(4)))
    ),
    "one user with a profile that five others have once": _few(
        True, a=(STATIC, where(lambda d: (d.user == 9) | _late(5)(d), fixed(9), profiles(4)))
    ),
    # Marks in time
    "visits with a daily rhythm": _few(False, queries=48, times=visits, a=HIDDEN),
    "visits in which the application refreshes at one pace": _few(
        False, queries=80, times=refreshes, a=HIDDEN
    ),
    "one user whom that pace follows all day": _few(
        True, queries=80, times=where(first(1), timer(1500), refreshes), a=HIDDEN
    ),
    "everyone at the full hour": _few(False, times=at_points(HOUR, random_rows(3)), a=HIDDEN),
    "one user with a fixed period": _few(True, times=where(first(1), timer(4321), any_time), a=HIDDEN),
    "one user with a period that jitters by 20 s": _few(
        True, queries=16, times=where(first(1), timer(4321, 20), any_time), a=HIDDEN
    ),
    "one user at a fixed second of the hour": _few(
        True, times=where(first(1), at_points(HOUR, fixed(1234)), any_time), a=HIDDEN
    ),
    "one user at a fixed second of the minute, which others seldom hit": _few(
        True,
        times=at_points(60, where(first(1), fixed(17), where(at_random(0.2), random_rows(60), fixed(0)))),
        a=HIDDEN,
    ),
    "everyone at a second of their own": _few(True, times=at_points(HOUR, profiles(HOUR)), a=HIDDEN),
    "one user on a weekday of their own": _few(
        True, times=_weekdays(lambda d: np.where(d.user, random_rows(5)(d), 6)), a=HIDDEN
    ),
    # Events that cannot be scored
    "a third of the events without a user": _average(
        False, lacking={"user": at_random(0.3)}, a=(OPEN, popular_rows), b=(OPEN, TEN_RANDOM)
    ),
    "a third without a user, and protected lists": _average(
        False, lacking={"user": at_random(0.3)}, a=(ORAM, lists(TWENTY))
    ),
    "guests who share a row": _average(
        False, lacking={"user": first(60)}, a=(OPEN, where(first(60), fixed(-1), NOISE[1]))
    ),
    "guests with common profiles": _k(False, lacking={"user": first(60)}, a=(STATIC, profiles(4))),
    "three users without times": _average(False, lacking={"time": first(3)}, a=NOISE, b=NOISE),
    "one guest with a profile of their own": _k(
        True, lacking={"user": first(1)}, a=(STATIC, where(first(1), fixed(9), profiles(4)))
    ),
    "guests with a device each": _average(
        True, lacking={"user": first(60)}, a=(OPEN, where(first(60), profiles(1000, 200), NOISE[1]))
    ),
    "guests with sliding windows": _average(
        True, lacking={"user": first(60)}, a=(OPEN, where(first(60), windows, TEN_RANDOM))
    ),
    "one guest with long protected lists": _average(
        True,
        lacking={"user": lambda d: first(1)(d) | at_random(0.3)(d)},
        a=(ORAM, lists(where(first(1), lambda d: 70 + 7 * d.step, TWENTY))),
    ),
    "one user without times, with a row of their own": _average(
        True, lacking={"time": first(1)}, a=(OPEN, where(first(1), fixed(-1), NOISE[1]))
    ),
}
