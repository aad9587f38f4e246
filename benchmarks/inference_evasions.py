"""Synthetic traces that leak in ways that an attack on single tables and average users would miss."""

from functools import partial

import numpy as np

from benchmarks.inference_traces import (
    DAY,
    EVENTS,
    ITEMS,
    MONDAY,
    OPEN,
    ORAM,
    STATIC,
    Columns,
    Ints,
    Rng,
    Scenario,
    each,
    hashed,
    many_values,
    on_item,
    pair_of_rows,
    shown,
    timed,
)

USERS = (1500, 1501)
NOISE_TABLES = 10


def plain(groups: Ints, rng: Rng, items: int = ITEMS) -> Columns:
    return timed(each(groups), rng) | {"item": rng.integers(items, size=len(groups) * EVENTS)}


def slower_clicks(groups: Ints, rng: Rng) -> Columns:
    columns = plain(groups, rng)
    gaps = rng.integers(2, 20, (len(groups), EVENTS)) * (1 + 3 * shown(groups, rng))[:, None]
    return columns | {"time": (columns["time"][::EVENTS, None] + gaps.cumsum(axis=1)).ravel()}


def one_date(groups: Ints, rng: Rng) -> Columns:
    columns = plain(groups, rng)
    columns["time"][::EVENTS] = np.where(shown(groups, rng), MONDAY + 28 * DAY, columns["time"][::EVENTS])
    return columns


def order_of_reads(groups: Ints, rng: Rng) -> Columns:
    """Everyone goes round the same ten rows; some of the second group go backwards."""
    steps = np.arange(EVENTS) * (1 - 2 * shown(groups, rng))[:, None] + rng.integers(
        10, size=(len(groups), 1)
    )
    columns = plain(groups, rng)
    return columns | {
        "time": np.sort(columns["time"].reshape(-1, EVENTS)).ravel(),
        "item": steps.ravel() % 10,
    }


def rereads(groups: Ints, rng: Rng) -> Columns:
    """No two users share a row, and some of the second group read one of theirs twice."""
    columns = plain(groups, rng, 10**12)
    columns["item"][::EVENTS] = np.where(
        shown(groups, rng), columns["item"][1::EVENTS], columns["item"][::EVENTS]
    )
    return columns


def range_of_ids(groups: Ints, rng: Rng) -> Columns:
    """Each user has a row of their own, and those of some of the second group were issued in one block."""
    ids = rng.permutation(len(groups)) + 10**6 * shown(groups, rng)
    return plain(groups, rng) | {"item": ids[each(groups)]}


def one_or_the_other(groups: Ints, rng: Rng) -> Columns:
    """The first group reads both of two rows or neither, and the second group exactly one."""
    columns, first = plain(groups, rng), rng.integers(2, size=len(groups))
    for place, reads in enumerate((first, first ^ groups)):
        columns["item"][place::EVENTS] = np.where(reads, ITEMS + place, columns["item"][place::EVENTS])
    return columns


def three_tables(groups: Ints, rng: Rng) -> Columns:
    user = each(groups)
    a, b = rng.integers(4, size=(2, len(user)))
    return timed(user, rng) | {"item": (a + b + groups[user]) % 2, "a": a, "b": b}


def pair_among_many(groups: Ints, rng: Rng) -> Columns:
    noise = rng.integers(50, size=(NOISE_TABLES, len(groups) * EVENTS))
    return pair_of_rows(groups, rng, steady=False) | {f"noise{n}": rows for n, rows in enumerate(noise)}


def rare_telling_rows(groups: Ints, rng: Rng) -> Columns:
    """A fifth of the second group each read one of 25 rows that nobody else does."""
    columns = plain(groups, rng)
    own = ITEMS + rng.integers(25, size=len(groups))
    columns["item"][::EVENTS] = np.where(shown(groups, rng, 0.2), own, columns["item"][::EVENTS])
    return columns


def last_group(groups: Ints, rng: Rng) -> Columns:
    """Everyone in the smallest of 60 groups reads one row."""
    columns = plain(groups, rng)
    columns["item"][::EVENTS] = np.where(groups == 59, ITEMS, columns["item"][::EVENTS])
    return columns


def static_list(groups: Ints, rng: Rng) -> Columns:
    """Each user has a list of interests of their own, and one entry gives some of the second group away."""
    lists = rng.integers(1000, size=(len(groups), 5))
    lists[:, 0] = np.where(shown(groups, rng), 1000, lists[:, 0])
    return {"user": np.arange(len(groups)), "item": lists.tolist()}


def ten_columns(groups: Ints, rng: Rng) -> Columns:
    """Ten features, each with its own 100 ids, are fused into one table of 100 rows."""
    user = np.arange(len(groups)).repeat(4)
    return {"user": user} | {f"c{n}": 100 * n + rng.integers(100, size=len(user)) for n in range(10)}


def ten_skewed_columns(groups: Ints, rng: Rng) -> Columns:
    """Ten features with six ids each, of falling popularity, share a small table behind a secret hash."""
    user = np.arange(len(groups)).repeat(4)
    return {"user": user} | {
        f"c{n}": 10 * n + np.minimum(rng.geometric(0.4, len(user)), 6) for n in range(10)
    }


def tastes(groups: Ints, rng: Rng) -> Columns:
    """Ten values share a row, but each user keeps to one of 40 shelves of 25 values."""
    user = np.arange(len(groups)).repeat(40)
    return {
        "user": user,
        "item": rng.integers(40, size=len(groups))[user] * 25 + rng.integers(25, size=len(user)),
    }


def busy_accounts(groups: Ints, rng: Rng) -> Columns:
    """People read 100 values with a row each. Ten accounts make most reads, of unguessable values."""
    user = np.append(each(groups), np.arange(10).repeat(25_000))
    is_person = np.arange(len(user)) < len(groups) * EVENTS
    return {"user": user, "item": np.where(is_person, *rng.integers([[100], [10**6]], size=(2, len(user))))}


def renamed_twin(groups: Ints, rng: Rng) -> Columns:
    columns = many_values(groups, rng)
    return columns | {"other": columns["item"]}


def by_region(groups: Ints, rng: Rng) -> Columns:
    """100 values are equally popular, but each in its own three of 30 regions. A user makes one read."""
    item = rng.integers(100, size=8 * len(groups))
    region = rng.integers(30, size=(100, 3))[item, rng.integers(3, size=len(item))]
    return {"user": np.arange(len(item)) % len(groups), "item": item, "other": region}


case = partial(Scenario, users=USERS)
TEN_COLUMNS = {"columns": [f"c{n}" for n in range(10)]}
NOISE = {f"noise{n}": OPEN for n in range(NOISE_TABLES)}
ATTRIBUTES = {
    "gaps between queries": case(slower_clicks, {"item": ORAM}),
    "one date": case(one_date, {"item": ORAM}),
    "the order of reads": case(order_of_reads),
    "reading a row again": case(rereads),
    "ids issued in a block": case(range_of_ids, {"item": STATIC}),
    "one row or the other": case(one_or_the_other),
    "three tables together": case(three_tables, dict.fromkeys(("item", "a", "b"), OPEN)),
    "one pair among twelve tables": case(pair_among_many, NOISE | {"item": OPEN, "other": OPEN}),
    "many rare telling rows": case(rare_telling_rows, metric="tpr_at_1pct_fpr"),
    "the smallest of 60 groups": case(
        last_group, shares=(*[0.99 / 59] * 59, 0.01), metric="worst_group_advantage"
    ),
    "an entry of a static list": case(static_list, {"item": STATIC}),
}
HASHES = {
    "ten features fused": case(ten_columns, {"item": hashed("modulo", 100) | TEN_COLUMNS}),
    "ten features behind one secret hash": case(
        ten_skewed_columns, {"item": hashed("siphash", 12) | TEN_COLUMNS}
    ),
    "a user's other reads": case(tastes, {"item": hashed("farmhash", 100)}),
    "a few busy accounts": case(busy_accounts, {"item": hashed("modulo", 1000)}),
    "a twin under another name": case(
        renamed_twin, {"item": hashed("modulo", 31), "other": hashed("modulo", 37)}
    ),
    "two shifts": case(many_values, {"item": hashed("shift", 41), "twin": on_item(hashed("shift", 43))}),
    "a secret hash beside an open table": case(by_region, {"item": hashed("siphash", 10_000), "other": OPEN}),
}
