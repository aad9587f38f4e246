"""False alarms and false passes of identification and re-identification, over seeded synthetic traces."""

import argparse
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

from auditor.core.kinds import Attack, Settings
from auditor.core.report import Finding, Rule
from auditor.policy.rules import judge
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace
from benchmarks.tables import print_table

USERS, EVENTS = 200, 8
USER = np.arange(USERS).repeat(EVENTS)
RULES = [
    Rule(attack="identification", metric="min_k", min=5),
    Rule(attack="reidentification", metric="advantage", max=0.2),
    Rule(attack="reidentification", metric="fingerprinted_users", max=0),
]
STATIC, OPEN, ORAM = {"role": "static"}, {"role": "dynamic"}, {"role": "dynamic", "protection": "oram"}

Cells = Callable[[Generator], Any]
"""Gives a table's cell for each event. Events are ordered by user and time."""


class Scenario(NamedTuple):
    attack: Attack[Trace]
    metric: str
    """The figure that the scenario is about."""
    leaks: bool
    tables: Mapping[str, tuple[Mapping[str, object], Cells]]
    history: object = "none"


def random_rows(rows: int) -> Cells:
    return lambda rng: rng.integers(rows, size=len(USER))


def profiles(rows: int) -> Cells:
    return lambda rng: rng.integers(rows, size=USERS)[USER]


def buckets(sizes: list[int]) -> Cells:
    return lambda rng: rng.permutation(np.repeat(np.arange(len(sizes)), sizes))[USER]


def lists(lengths: Cells, rows: int = 5000) -> Cells:
    return lambda rng: [rng.integers(rows, size=length + 1) for length in lengths(rng)]


def of_some(users: int, theirs: Cells, others: Cells) -> Cells:
    return lambda rng: [
        a if user < users else b for user, a, b in zip(USER, theirs(rng), others(rng), strict=True)
    ]


def windows(rng: Generator) -> list[Any]:
    """The last 10 entries of a history that each query extends by a basket of 1 to 6."""
    ends = 10 + rng.integers(1, 7, (USERS, EVENTS)).cumsum(1)
    bought = rng.integers(5000, size=(USERS, ends.max()))
    return [bought[user, end - 10 : end] for user, end in zip(USER, ends.ravel(), strict=True)]


def shuffled_windows(rng: Generator) -> list[Any]:
    return [rng.permutation(window) for window in windows(rng)]


def _identification(leaks: bool, **tables: tuple[Mapping[str, object], Cells]) -> Scenario:
    return Scenario(IDENTIFICATION, "min_k", leaks, tables)


def _linking(leaks: bool, history: object = "none", **tables: tuple[Mapping[str, object], Cells]) -> Scenario:
    return Scenario(REIDENTIFICATION, "advantage", leaks, tables, history)


FIVES, NOISE = (STATIC, buckets([5] * 40)), (OPEN, random_rows(200))
TEN_RANDOM = lists(lambda _rng: np.full(len(USER), 9))
SCENARIOS = {
    "buckets of 5": _identification(False, a=FIVES),
    "buckets of 5, beside random rows and lengths": _identification(
        False, a=FIVES, b=(OPEN, random_rows(2)), c=(ORAM, lists(random_rows(3)))
    ),
    "one bucket of 2": _identification(True, a=(STATIC, buckets([2, 98, 100]))),
    "one bucket of 2 in a dynamic table": _identification(True, a=(OPEN, buckets([2, 98, 100]))),
    "one bucket of 2 in a list's length": _identification(True, a=(ORAM, lists(buckets([2, 98, 100])))),
    "random rows in three tables": _linking(False, a=NOISE, b=NOISE, c=(OPEN, random_rows(10**6))),
    "random lengths of three protected lists": _linking(
        False, **dict.fromkeys("abc", (ORAM, lists(random_rows(20))))
    ),
    "random lists": _linking(False, a=(OPEN, lists(random_rows(20), 300))),
    "a profile of two values": _linking(False, a=NOISE, b=(STATIC, profiles(2))),
    "a history of 1 among 4 items": _linking(False, {"length": 1}, a=(OPEN, random_rows(4))),
    "a history of 1 among 170 items": _linking(True, {"length": 1}, a=(OPEN, random_rows(170))),
    "a device among 100": _linking(True, a=(ORAM, random_rows(200)), b=(OPEN, profiles(100))),
    "three profiles that link only together": _linking(
        True, a=(STATIC, profiles(4)), b=(OPEN, profiles(5)), c=(OPEN, profiles(5)), d=NOISE
    ),
    "steady lengths of two protected lists": _linking(
        True, **dict.fromkeys("ab", (ORAM, lists(profiles(10))))
    ),
    "sliding windows, for a quarter of the users": _linking(True, a=(OPEN, of_some(55, windows, TEN_RANDOM))),
    "shuffled windows, for half of the users": _linking(
        True, a=(OPEN, of_some(95, shuffled_windows, TEN_RANDOM))
    ),
    "one user with a row of their own": Scenario(
        REIDENTIFICATION,
        "fingerprinted_users",
        True,
        {"a": (OPEN, of_some(1, lambda _rng: USER - 1, NOISE[1]))},
    ),
}


def finding(scenario: Scenario, seed: int) -> Finding:
    """Return the worst finding on one seeded trace."""
    rng, settings = np.random.default_rng(seed), Settings(seed=seed, brief=True)
    times = 1_700_000_000 + np.sort(rng.integers(30 * 86_400, size=(USERS, EVENTS))).ravel()
    events = {"user": USER, "time": times} | {
        name: cells(rng) for name, (_, cells) in scenario.tables.items()
    }
    # A leak must be found by its own rule, and no rule may raise a false alarm.
    rules = [rule for rule in RULES if rule.metric == scenario.metric or not scenario.leaks]
    with TemporaryDirectory() as folder:
        pq.write_table(pa.table(events), Path(folder, "trace.parquet"))
        target = {"kind": "trace", "trace": Path(folder), "user": "user", "time": "time"}
        target |= {"tables": {name: spec for name, (spec, _) in scenario.tables.items()}}
        with load(TraceTarget.model_validate(target | {"history": scenario.history}), settings) as trace:
            found = [judge(measured, rules) for measured in scenario.attack.run(trace, settings)]
    order = ("fail", "inconclusive", "pass", "not_tested")
    return min(
        found, key=lambda each: (order.index(each.status), -(each.metrics[scenario.metric].value or 0))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    traces, rows = parser.parse_args().traces, []
    for name, scenario in SCENARIOS.items():
        findings = [finding(scenario, seed) for seed in range(traces)]
        statuses = Counter(found.status for found in findings)
        figure = mean(found.metrics[scenario.metric].value for found in findings)
        rows.append(
            {
                "trace": name,
                "leaks": "yes" if scenario.leaks else "no",
                "metric": scenario.metric,
                "mean": figure,
            }
            | {status: statuses[status] for status in ("fail", "inconclusive", "pass")}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
