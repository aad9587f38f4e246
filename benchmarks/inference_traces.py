"""Seeded synthetic traces for the two inference attacks, with a planted leak or with none.

Each planted leak gives the best possible attacker at least twice a limit of the default policy.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

Ints = np.typing.NDArray[np.int64]
Rng = np.random.Generator
Reads = Callable[[Ints, Rng], tuple[Ints, Ints]]
"""From each user's group to the user and the item of each access."""
Columns = dict[str, Any]
Tables = dict[str, dict[str, Any]]

LEAK, ITEMS, EVENTS = 0.4, 200, 20
MONDAY, HOUR, DAY = 1_704_067_200, 3600, 86_400
OPEN, STATIC = {"role": "dynamic"}, {"role": "static"}
ORAM = OPEN | {"protection": "oram"}
EVEN, SKEWED, MINORITY, EIGHT = (0.5, 0.5), (0.5, 0.25, 0.15, 0.1), (0.95, 0.05), (0.09, *[0.13] * 7)


@dataclass(frozen=True)
class Scenario:
    """A kind of trace. The first table, or the attribute `group`, is the subject."""

    events: Callable[[Ints, Rng], Columns]
    """From each user's group to the trace's columns."""
    tables: Tables = field(default_factory=lambda: {"item": OPEN})
    shares: tuple[float, ...] = EVEN
    leaks: bool = True
    metric: str = "advantage"
    users: tuple[int, int] = (300, 1500)
    shuffled: bool = False
    as_rows: bool = False
    """The trace holds the rows of `item`, under its `modulo` hash, and a prior in place of its values."""
    thinned: bool = False
    """The audit's sample is shrunk to a fifth of the trace, as a far longer trace would have it."""

    def columns(self, rng: Rng) -> Columns:
        groups = rng.choice(len(self.shares), rng.integers(*self.users), p=self.shares)
        columns = self.events(groups, rng)
        return columns | {"group": (rng.permutation(groups) if self.shuffled else groups)[columns["user"]]}


def hashed(scheme: str, size: int, **more: Any) -> dict[str, Any]:
    key = {"key": 77 + size} if scheme in ("shift", "siphash") else {}
    return OPEN | {"hash": {"scheme": scheme, "size": size, **key, **more}}


def of(reads: Reads) -> Callable[[Ints, Rng], Columns]:
    return lambda groups, rng: dict(zip(("user", "item"), reads(groups, rng), strict=True))


def each(groups: Ints) -> Ints:
    return np.arange(len(groups)).repeat(EVENTS)


def long_tail(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    shares = 1 / np.arange(1, ITEMS + 1)
    return each(groups), rng.choice(ITEMS, len(groups) * EVENTS, p=shares / shares.sum())


def flat(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    return each(groups), rng.integers(ITEMS, size=len(groups) * EVENTS)


def telling_item(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """Some users read, once, an item that only their group does."""
    user, item = long_tail(groups, rng)
    item[::EVENTS] = np.where(rng.random(len(groups)) < LEAK, ITEMS + groups, item[::EVENTS])
    return user, item


def faint_tastes(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """Each of two groups reads its half of the items 55.9% of the time: a majority of 20 is right in 70%."""
    user, item = flat(groups, rng)
    return user, item // 2 * 2 + (groups[user] + (rng.random(len(user)) > 0.559)) % 2


def busier_group(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """Some users of the second group read twice as much as anyone else."""
    reads = rng.integers(10, 20, len(groups)) * (1 + groups * (rng.random(len(groups)) < LEAK))
    return np.arange(len(groups)).repeat(reads), rng.integers(ITEMS, size=reads.sum())


def few_favourites(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """Five items, each of its own popularity, take 50% of the accesses, the first of them 16.7%."""
    user = each(groups)
    favourite = rng.choice(5, len(user), p=np.arange(5, 0, -1) / 15)
    return user, np.where(rng.random(len(user)) < 0.5, favourite, rng.integers(5, 300, len(user)))


def timed(user: Ints, rng: Rng) -> Columns:
    """Give each query a random time in four weeks."""
    return {"user": user, "time": MONDAY + rng.integers(28 * DAY, size=len(user))}


def shown(groups: Ints, rng: Rng, share: float = LEAK) -> Ints:
    """Return 1 for this share of the second group, whose behaviour gives them away."""
    return (groups == 1) * (rng.random(len(groups)) < share).astype(int)


def shoppers(groups: Ints, rng: Rng) -> Columns:
    """Users differ in how often they come, when, how much they buy and what; their group changes nothing."""
    user = np.arange(len(groups)).repeat(1 + rng.poisson(rng.lognormal(1.5, 0.7, len(groups))))
    appetite, taste, hour = rng.gamma(3, 1, len(groups)), *rng.integers(24, size=(2, len(groups)))
    time = (
        MONDAY + rng.integers(28, size=len(user)) * DAY + rng.normal(hour[user] * HOUR, 2 * HOUR).astype(int)
    )
    items = [(rng.zipf(1.5, 1 + rng.poisson(appetite[u])) + 8 * taste[u]) % ITEMS for u in user]
    region = rng.integers(8, size=len(groups))[user]
    return {
        "user": user,
        "time": time,
        "item": items,
        "page": rng.integers(30, size=len(user)),
        "region": region,
    }


def larger_baskets(groups: Ints, rng: Rng) -> Columns:
    """Everyone reads 24 rows. Some of the second group do it in 3 queries, and all others in 4 or more."""
    queries = np.where(shown(groups, rng), 3, rng.choice([4, 6, 8], len(groups)))
    user = np.arange(len(groups)).repeat(queries)
    return timed(user, rng) | {"item": [rng.integers(ITEMS, size=24 // n) for n in queries[user]]}


def one_odd_query(groups: Ints, rng: Rng) -> Columns:
    """Queries read 2, 4 or 6 rows. One query of some of the second group reads 3."""
    sizes = 2 * rng.integers(1, 4, len(groups) * EVENTS)
    sizes[::EVENTS] = np.where(shown(groups, rng), 3, sizes[::EVENTS])
    return timed(each(groups), rng) | {"item": [np.arange(size) for size in sizes]}


def avoided(period: int, length: int, groups: Ints, rng: Rng) -> Columns:
    """Some of the second group never come in the first `length` seconds of each period."""
    user = each(groups)
    start = length * shown(groups, rng)[user]
    time = MONDAY + rng.integers(28 * DAY // period, size=len(user)) * period + rng.integers(start, period)
    return {"user": user, "time": time, "item": rng.integers(ITEMS, size=len(user))}


def pair_of_rows(groups: Ints, rng: Rng, *, steady: bool) -> Columns:
    """For some users, the parity of the sum of two tables' rows is their group. Neither tells alone."""
    user = each(groups)
    other = rng.integers(10, size=len(groups))[user] if steady else rng.integers(10, size=len(user))
    tells = (rng.random(len(groups)) < LEAK)[user]
    parity = np.where(tells, groups[user], rng.integers(2, size=len(groups))[user])
    return timed(user, rng) | {
        "item": 2 * rng.integers(10, size=len(user)) + (other + parity) % 2,
        "other": other,
    }


def one_group(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """80% of the first group read a row, and 20% of all others."""
    user, item = long_tail(groups, rng)
    item[::EVENTS] = np.where(
        rng.random(len(groups)) < np.where(groups == 0, 0.8, 0.2), ITEMS, item[::EVENTS]
    )
    return user, item


def few_but_certain(groups: Ints, rng: Rng) -> tuple[Ints, Ints]:
    """A tenth of the second group read a row that nobody else does."""
    user, item = long_tail(groups, rng)
    item[::EVENTS] = np.where(shown(groups, rng, 0.1), ITEMS, item[::EVENTS])
    return user, item


def many_values(groups: Ints, rng: Rng) -> Columns:
    """1,000 values, equally likely, and a second column that has nothing to do with them."""
    user = each(groups)
    return {
        "user": user,
        "item": rng.integers(1000, size=len(user)),
        "other": rng.integers(1000, size=len(user)),
    }


def baskets_of_many_values(groups: Ints, rng: Rng) -> Columns:
    """The same, with all reads of a user in one query."""
    columns = many_values(groups, rng)
    return columns | {"time": MONDAY + rng.integers(28 * DAY, size=len(groups))[columns["user"]]}


def with_category(groups: Ints, rng: Rng) -> Columns:
    """Beside each of the 1,000 values, another table reads one of four categories that it decides."""
    columns = many_values(groups, rng)
    return columns | {"other": columns["item"] // 100 % 4}


def own_row(groups: Ints, rng: Rng) -> Columns:
    """1,000 values share 100 rows, and six people read one more value, which has a row to itself."""
    columns = many_values(groups, rng)
    columns["item"] = columns["item"] // 100 * 101 + columns["item"] % 100
    columns["item"][: 6 * EVENTS : EVENTS] = 100
    return columns


def sparse_values(groups: Ints, rng: Rng) -> Columns:
    """Hardly any value is read twice, so that many rows show only one."""
    return {"user": each(groups), "item": rng.integers(10**6, size=len(groups) * EVENTS)}


def many_values_in_time(groups: Ints, rng: Rng) -> Columns:
    return many_values(groups, rng) | timed(each(groups), rng)


def on_item(table: dict[str, Any]) -> dict[str, Any]:
    return table | {"columns": ["item"]}


SHOP: Tables = {"item": OPEN, "page": OPEN, "region": STATIC}
HIDDEN_SHOP: Tables = {"item": ORAM, "page": ORAM}
LARGER = (1500, 3000)
ATTRIBUTES = {
    "attribute shuffled": Scenario(of(telling_item), leaks=False, shuffled=True),
    "shuffled, four groups": Scenario(of(telling_item), shares=SKEWED, leaks=False, shuffled=True),
    "shuffled, 5% minority": Scenario(of(telling_item), shares=MINORITY, leaks=False, shuffled=True),
    "three open tables, varied users": Scenario(shoppers, SHOP, leaks=False),
    "the same, eight groups": Scenario(shoppers, SHOP, EIGHT, leaks=False, users=LARGER),
    "ORAM, varied sizes and times": Scenario(shoppers, HIDDEN_SHOP, leaks=False),
    "three open tables, thinned": Scenario(shoppers, SHOP, leaks=False, thinned=True),
    "telling item": Scenario(of(telling_item)),
    "telling item, four groups": Scenario(of(telling_item), shares=SKEWED),
    "telling item, 5% minority": Scenario(of(telling_item), shares=MINORITY),
    "faint tastes": Scenario(of(faint_tastes)),
    "ORAM, more reads": Scenario(of(busier_group), {"item": ORAM}),
    "ORAM, fewer and larger queries": Scenario(larger_baskets, {"item": ORAM}),
    "ORAM, one query of a telling size": Scenario(one_odd_query, {"item": ORAM}),
    "ORAM, never at night": Scenario(partial(avoided, DAY, 8 * HOUR), {"item": ORAM}),
    "ORAM, never on two weekdays": Scenario(partial(avoided, 7 * DAY, 2 * DAY), {"item": ORAM}),
    "a static and a dynamic row": Scenario(
        partial(pair_of_rows, steady=True), {"item": OPEN, "other": STATIC}
    ),
    "two dynamic rows": Scenario(partial(pair_of_rows, steady=False), {"item": OPEN, "other": OPEN}),
    "one group of eight": Scenario(of(one_group), shares=EIGHT, metric="worst_group_advantage", users=LARGER),
    "a tenth of a group": Scenario(of(few_but_certain), shares=(0.7, 0.3), metric="tpr_at_1pct_fpr"),
}
HASHES = {
    "flat prior, shift": Scenario(of(flat), {"item": hashed("shift", ITEMS)}, leaks=False),
    "flat prior, siphash": Scenario(of(flat), {"item": hashed("siphash", 10 * ITEMS)}, leaks=False),
    "flat prior, two siphashes": Scenario(
        of(flat), {"item": hashed("siphash", 2000), "twin": on_item(hashed("siphash", 2003))}, leaks=False
    ),
    "ten values a row, useless clues": Scenario(
        baskets_of_many_values, {"item": hashed("modulo", 100), "other": hashed("modulo", 100)}, leaks=False
    ),
    "ten values a row, recorded as rows": Scenario(
        many_values_in_time, {"item": hashed("modulo", 100)}, leaks=False, as_rows=True
    ),
    "twenty values a row, rotating secret": Scenario(
        many_values_in_time, {"item": hashed("siphash", 50, rotate_days=7)}, leaks=False
    ),
    "rows with few readers": Scenario(
        sparse_values, {"item": hashed("farmhash", 500)}, leaks=False, metric="exposed_users"
    ),
    "six people's value has its own row": Scenario(
        own_row, {"item": hashed("modulo", 101)}, metric="exposed_users"
    ),
    "the same, recorded as rows": Scenario(
        own_row, {"item": hashed("modulo", 101)}, metric="exposed_users", as_rows=True
    ),
    "2.5 values a row, modulo": Scenario(of(flat), {"item": hashed("modulo", 80)}),
    "five favourites, siphash": Scenario(of(few_favourites), {"item": hashed("siphash", 10_000)}),
    "double hash": Scenario(
        many_values, {"item": hashed("modulo", 16), "twin": on_item(hashed("modulo", 25))}
    ),
    "quotient and remainder": Scenario(
        many_values, {"item": hashed("modulo", 25), "twin": on_item(hashed("modulo", 16, divisor=25))}
    ),
    "another table as a clue": Scenario(with_category, {"item": hashed("modulo", 100), "other": OPEN}),
}
