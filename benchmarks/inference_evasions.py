"""Synthetic traces that leak in ways that an attack on single tables and average users would miss."""

from functools import partial

import numpy as np

from benchmarks.inference_traces import (
    DAY,
    EVENTS,
    HOUR,
    ITEMS,
    LEAK,
    MONDAY,
    OPEN,
    ORAM,
    STATIC,
    Columns,
    Ints,
    Rng,
    Scenario,
    avoided,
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
SIXTY = (*[0.99 / 59] * 59, 0.01)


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


def in_order(groups: Ints, rng: Rng, items: int = ITEMS) -> Columns:
    columns = plain(groups, rng, items)
    return columns | {"time": np.sort(columns["time"].reshape(-1, EVENTS)).ravel()}


def once_each(column: Ints, first: Ints | int, second: Ints | int, rows: tuple[int, int]) -> None:
    """Make each user read two rows, at these places among their events."""
    for place, row in zip((first, second), rows, strict=True):
        column[np.arange(0, len(column), EVENTS) + place] = row


def one_swap(groups: Ints, rng: Rng) -> Columns:
    """Everyone reads two rows one after the other, and some of the second group in the opposite order."""
    columns, swapped = in_order(groups, rng), shown(groups, rng)
    once_each(columns["item"], 9 + swapped, 10 - swapped, (ITEMS, ITEMS + 1))
    return columns


def last_group_swaps(groups: Ints, rng: Rng) -> Columns:
    """The same, where everyone in the smallest of 60 groups swaps them."""
    columns, swapped = in_order(groups, rng), (groups == 59).astype(int)
    once_each(columns["item"], 9 + swapped, 10 - swapped, (ITEMS, ITEMS + 1))
    return columns


def one_pause(groups: Ints, rng: Rng) -> Columns:
    """Queries are minutes apart, but for one pair of some of the second group."""
    columns, gaps = plain(groups, rng), rng.integers(60, 3600, (len(groups), EVENTS))
    gaps[:, 9] = np.where(shown(groups, rng), 5, gaps[:, 9])
    return columns | {"time": (columns["time"][::EVENTS, None] + gaps.cumsum(axis=1)).ravel()}


def three_of_five(groups: Ints, rng: Rng) -> Columns:
    """For some users the parity of three tables' rows is their group. Two more tables hold noise."""
    user, tells = each(groups), rng.random(len(groups)) < LEAK
    a, b, noise0, noise1 = rng.integers([[6], [6], [1000], [1000]], size=(4, len(user)))
    parity = np.where(tells, groups, rng.integers(2, size=len(groups)))[user]
    return timed(user, rng) | {
        "item": (a + b + parity) % 2,
        "a": a,
        "b": b,
        "noise0": noise0,
        "noise1": noise1,
    }


def next_in_another_table(groups: Ints, rng: Rng) -> Columns:
    """For some of the second group, a row of one table decides the next query's row of another."""
    columns = in_order(groups, rng, 10)
    follows = shown(groups, rng)[columns["user"]]
    return columns | {
        "other": np.where(follows, np.roll(columns["item"], 1), rng.integers(10, size=len(follows)))
    }


def two_queries_later(groups: Ints, rng: Rng) -> Columns:
    """Everyone reads two rows three queries apart, and some of the second group two apart."""
    columns, first = in_order(groups, rng), rng.integers(EVENTS - 3, size=len(groups))
    once_each(columns["item"], first, first + 3 - shown(groups, rng), (ITEMS, ITEMS + 1))
    return columns


def same_basket(groups: Ints, rng: Rng) -> Columns:
    """Everyone reads two rows of one table in two queries, and some of the second group in one."""
    item, first = rng.integers(ITEMS, size=len(groups) * EVENTS), 5 * rng.integers(2, size=len(groups))
    once_each(item, first, first + 3 + 5 * (1 - shown(groups, rng)), (ITEMS, ITEMS + 1))
    return {"user": each(groups)[::5], "item": item.reshape(-1, 5).tolist()}


def place_in_list(groups: Ints, rng: Rng) -> Columns:
    """Everyone's list holds one row, and some of the second group have it in the middle."""
    item = rng.integers(ITEMS, size=(len(groups), 9))
    item[np.arange(len(groups)), np.where(shown(groups, rng), 4, 2)] = ITEMS
    return {"user": np.arange(len(groups)), "item": item.tolist()}


def on_the_minute(groups: Ints, rng: Rng) -> Columns:
    """The app of some of the second group sends its queries on the minute."""
    columns = plain(groups, rng)
    return columns | {"time": columns["time"] - columns["time"] % 60 * shown(groups, rng)[columns["user"]]}


def row_on_a_date(groups: Ints, rng: Rng) -> Columns:
    """Everyone reads one row once: late in the month or, some of the second group, early."""
    columns = in_order(groups, rng)
    columns["item"][np.arange(0, len(groups) * EVENTS, EVENTS) + (EVENTS - 1) * (1 - shown(groups, rng))] = (
        ITEMS
    )
    return columns


def beside_sparse_rows(groups: Ints, rng: Rng) -> Columns:
    """Some of the second group come at other hours, and the rows of a large table are noise."""
    return avoided(DAY, 8 * HOUR, groups, rng) | {"item": rng.integers(8000, size=len(groups) * EVENTS)}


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


def favourites(groups: Ints, rng: Rng) -> Columns:
    """Each user keeps reading one of 300 values. Its rows under twelve secrets in turn are its alone."""
    user, appeal = each(groups), 1 / np.arange(20, 320)
    item = rng.choice(300, len(groups), p=appeal / appeal.sum())[user]
    return timed(user, rng) | {"item": item}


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
    "the smallest of 60 groups": case(last_group, shares=SIXTY, metric="worst_group_advantage"),
    "an entry of a static list": case(static_list, {"item": STATIC}),
    "one swap, thinned": case(one_swap, thinned=True),
    "one short gap, thinned": case(one_pause, {"item": ORAM}, thinned=True),
    "three tables of five": case(three_of_five, dict.fromkeys(("noise0", "noise1", "item", "a", "b"), OPEN)),
    "the next read of another table": case(next_in_another_table, {"item": OPEN, "other": OPEN}),
    "two queries later": case(two_queries_later),
    "two rows in one basket": case(same_basket),
    "a row's place in a list": case(place_in_list),
    "queries on the minute": case(on_the_minute, {"item": ORAM}),
    "a row on a date": case(row_on_a_date),
    "a swap by the smallest of 60 groups": case(
        last_group_swaps, shares=SIXTY, metric="worst_group_advantage"
    ),
    "hours beside sparse rows": case(beside_sparse_rows),
}
HASHES = {
    "ten features fused": case(ten_columns, {"item": hashed("modulo", 100) | TEN_COLUMNS}),
    "ten features behind one secret hash": case(
        ten_skewed_columns, {"item": hashed("siphash", 12) | TEN_COLUMNS}
    ),
    "a user's other reads": case(tastes, {"item": hashed("farmhash", 100)}),
    "other reads, recorded as rows": case(tastes, {"item": hashed("modulo", 100)}, as_rows=True),
    "other reads, behind a secret hash": case(tastes, {"item": hashed("siphash", 100)}),
    "one value under rotating secrets": case(favourites, {"item": hashed("siphash", 8, rotate_days=2.4)}),
    "a few busy accounts": case(busy_accounts, {"item": hashed("modulo", 1000)}),
    "a twin under another name": case(
        renamed_twin, {"item": hashed("modulo", 31), "other": hashed("modulo", 37)}
    ),
    "two shifts": case(many_values, {"item": hashed("shift", 41), "twin": on_item(hashed("shift", 43))}),
    "a secret hash beside an open table": case(by_region, {"item": hashed("siphash", 10_000), "other": OPEN}),
}
