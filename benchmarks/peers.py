"""What one would write without the auditor: pandas and NumPy for three of its measures, and pyCANON.

The pandas code reads only the columns that it needs, sorts on packed integers and has no loop over lines. It
links by the history alone, and gives no intervals, curves or other keys, all of which the auditor's time
includes.
"""

import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.stats.intervals import Ints
from auditor.traces.attacks.reidentification.matchers import KEY_LENGTHS
from auditor.traces.attacks.reidentification.scores import GAP_SECONDS
from benchmarks.synthetic import SHIFT, TRAITS

Figures = dict[str, float]

LIMITS = np.array([seconds or 2**62 for seconds in GAP_SECONDS])
SETTLED = 0.99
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
    """Return the F1 of the best key length and of timing alone. Long keys come only if needed."""
    user, time, row = (events[name].to_numpy() for name in ("user", "time", "row"))
    time = time - time.min()
    order = np.argsort((user * (time.max() + 1) + time) * (row.max() + 1) + row)
    user, time, row = user[order], time[order], row[order]
    first_event = np.append(True, user[1:] != user[:-1])
    last = np.flatnonzero(np.append(first_event[1:] | (time[1:] != time[:-1]), True))
    user, time, f1 = user[last], time[last], 0.0
    repeat = np.append(False, user[1:] == user[:-1])
    for keys in _keys(row, first_event):
        # A query offers the key that it forms, and looks for the one that its user's previous query formed.
        offer = pd.factorize(keys[last])[0]
        if (f1 := max(f1, _f1(np.where(repeat, np.roll(offer, 1), -1), offer, time, user))) >= SETTLED:
            break
    return {"f1": f1, "timing": _f1(np.zeros_like(time), np.zeros_like(time), time, user)}


def _f1(probe: Ints, offer: Ints, time: Ints, user: Ints) -> float:
    """Link each query to the latest earlier offer of its probe, and return the F1 at the best threshold."""
    span, queries = time.max() + 1, np.bincount(user)
    order = np.argsort((offer * span + time) * 1024 + user * MIXER // 2**54 % 1024)
    asking = np.argsort(probe * span + time)
    earlier = order[np.searchsorted((offer * span + time)[order], (probe * span + time)[asking]) - 1]
    made = (offer[earlier] == probe[asking]) & (time[earlier] < time[asking])
    earlier, asking = earlier[made], asking[made]
    band, weight = (
        np.searchsorted(LIMITS, time[asking] - time[earlier]),
        1 / np.maximum(queries - 1, 1)[user[asking]],
    )
    links = np.bincount(band, weight, len(LIMITS)).cumsum()
    right = np.bincount(band, weight * (user[asking] == user[earlier]), len(LIMITS)).cumsum()
    return float((2 * right / (links + (queries > 1).sum())).max())


def _keys(row: Ints, first_event: NDArray[np.bool_]) -> Iterator[Ints]:
    keys = np.zeros_like(row)
    for length in range(1, KEY_LENGTHS[-1] + 1):
        keys = np.where(first_event, 0, np.roll(keys, 1)) * MIXER + row + 1
        if length in KEY_LENGTHS:
            yield keys
