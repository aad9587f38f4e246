"""What one would write without the auditor: pandas and NumPy for three of its measures, and pyCANON.

The pandas code reads only the columns that it needs, sorts on packed integers and has no loop over lines. It
gives no intervals, no curves and no share of unique keys, all of which the auditor's time includes.
"""

import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from auditor.stats.intervals import Ints
from auditor.traces.attacks.reidentification import KEY_LENGTHS, SETTLED, SHORT
from auditor.traces.attacks.reidentification.scores import THRESHOLDS
from benchmarks.synthetic import SHIFT, TRAITS

Figures = dict[str, float]

LIMITS = np.array([seconds or 2**62 for seconds in THRESHOLDS])
MIXER = -7046029254386353131


def with_pandas(trace: Path, size: int, attribute: str) -> Figures:
    """For a trace whose one dynamic table is behind `shift`, with every event in its history."""
    events = pd.read_parquet(trace, columns=["user", "time", "table0"])
    profiles = pd.read_parquet(trace.with_name("profiles.parquet")).set_index("user")
    events["row"] = (events.pop("table0") + SHIFT) % size
    return identification(events, profiles) | ambiguity(events, profiles[attribute]) | linking(events)


def with_pycanon(profiles: Path, k_anonymity: Callable[[pd.DataFrame, list[str]], int]) -> Figures:
    started, people = perf_counter(), pd.read_parquet(profiles)
    return thrice(lambda: k_anonymity(people, [name for name in people.columns if name != "user"]), started)


def thrice(min_k: Callable[[], float], started: float) -> Figures:
    """A first call also sets libraries up, so it is given apart from the best of the two that follow."""
    before, k, after = perf_counter(), min_k(), perf_counter()
    again = min(timeit.repeat(min_k, "gc.enable()", number=1, repeat=2))
    return {"min_k": k, "from the file": after - started, "loaded": after - before, "loaded, again": again}


def identification(events: pd.DataFrame, profiles: pd.DataFrame) -> Figures:
    k = profiles.loc[events["user"].unique()].groupby(list(TRAITS), sort=False).size()
    return {"min_k": int(k.min()), "unique_users": int((k == 1).sum()), "buckets": len(k)}


def ambiguity(events: pd.DataFrame, groups: "pd.Series[Any]") -> Figures:
    cells = events.groupby(["row", events["user"].map(groups)], sort=False).size()
    by_row = cells.groupby(level="row", sort=False)
    shares = 1 - by_row.max() / by_row.sum()
    return {"mean_ambiguity": float(shares.mean()), "zero_ambiguity_share": float((shares == 0).mean())}


def linking(events: pd.DataFrame) -> Figures:
    """The F1 of each key length and of timing alone. As in the auditor, long keys come only if needed."""
    user, time, row = (events[name].to_numpy() for name in ("user", "time", "row"))
    time = time - time.min()
    order = np.argsort((user * (time.max() + 1) + time) * (row.max() + 1) + row)
    user, time, row = user[order], time[order], row[order]
    last = np.flatnonzero(np.append((user[1:] != user[:-1]) | (time[1:] != time[:-1]), True))
    held = (np.arange(len(user)) - np.searchsorted(user, user) + 1)[last]
    user, time = user[last], time[last]
    until = np.append(np.where(user[1:] == user[:-1], time[1:], -1), -1)

    found: Figures = {}
    for length, keys in _keys(row):
        if length > SHORT and max(found.values()) >= SETTLED:
            break
        # A query shows the key that it forms, and the user's next query shows it again.
        full = held >= length
        key, again = pd.factorize(keys[last[full]])[0], until[full] >= 0
        found[f"last_{length}"] = _f1(
            np.concatenate([key, key[again]]),
            np.concatenate([time[full], until[full][again]]),
            np.concatenate([user[full], user[full][again]]),
        )
    return found | {"f1": max(found.values()), "timing": _f1(np.zeros_like(time), time, user)}


def _keys(row: Ints) -> Iterator[tuple[int, Ints]]:
    keys = np.zeros_like(row)
    for length in range(1, KEY_LENGTHS[-1] + 1):
        keys = np.roll(keys, 1) * MIXER + row
        if length in KEY_LENGTHS:
            yield length, keys


def _f1(key: Ints, time: Ints, user: Ints) -> float:
    """At the best threshold. Key, second and user fit into 64 bits up to about 20 million events."""
    span = time.max() + 1
    moment = key * span + time
    order = np.argsort(moment.astype(np.uint64) * np.uint64(user.max() + 1) + user.astype(np.uint64))
    moment, user = moment[order], user[order]
    distinct = np.append(True, (moment[1:] != moment[:-1]) | (user[1:] != user[:-1]))
    moment, user = moment[distinct], user[distinct]
    key = moment // span
    linkable = len(key) - len(pd.unique(key * (user.max() + 1) + user))
    shared = moment[1:] == moment[:-1]
    alone = ~(np.append(shared, False) | np.append(False, shared))
    made = alone[1:] & alone[:-1] & (key[1:] == key[:-1])
    band = np.searchsorted(LIMITS, np.diff(moment)[made])
    links = np.bincount(band, minlength=len(LIMITS)).cumsum()
    right = np.bincount(band[(user[1:] == user[:-1])[made]], minlength=len(LIMITS)).cumsum()
    return float((2 * right / (links + linkable)).max())
