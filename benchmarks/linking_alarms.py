"""False alarms and false passes of identification and re-identification, over seeded synthetic traces."""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.kinds import Attack, Settings
from auditor.core.report import Finding, Rule
from auditor.policy.rules import judge
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace
from benchmarks.tables import print_table

USERS, EVENTS = 120, 8
RULES = [
    Rule(attack="identification", metric="min_k", min=5),
    Rule(attack="reidentification", metric="advantage", max=0.2),
]


class Scenario(NamedTuple):
    attack: Attack[Trace]
    leaks: bool
    cells: Callable[[np.random.Generator], np.typing.NDArray[Any]]
    """What each user reads in each of their events."""
    table: dict[str, object]
    length: int | None = None


def _items(count: int) -> Callable[[np.random.Generator], np.typing.NDArray[Any]]:
    return lambda rng: rng.integers(count, size=(USERS, EVENTS))


def _profiles(sizes: list[int]) -> Callable[[np.random.Generator], np.typing.NDArray[Any]]:
    return lambda rng: rng.permutation(np.repeat(np.arange(len(sizes)), sizes))[:, None].repeat(EVENTS, 1)


STATIC, DYNAMIC = {"role": "static"}, {"role": "dynamic"}
SCENARIOS = {
    "user ids under a scan": Scenario(
        IDENTIFICATION, False, _profiles([1] * USERS), STATIC | {"protection": "linear_scan"}
    ),
    "buckets of 5": Scenario(IDENTIFICATION, False, _profiles([5] * 24), STATIC),
    "one bucket of 2": Scenario(IDENTIFICATION, True, _profiles([2, 58, 60]), STATIC),
    "items under ORAM": Scenario(REIDENTIFICATION, False, _items(5000), DYNAMIC | {"protection": "oram"}),
    "one value in 99.8% of reads": Scenario(
        REIDENTIFICATION, False, lambda rng: (rng.random((USERS, EVENTS)) < 0.002).astype(int), DYNAMIC
    ),
    "a history of 1 among 4 items": Scenario(REIDENTIFICATION, False, _items(4), DYNAMIC, 1),
    "a history of 1 among 90 items": Scenario(REIDENTIFICATION, True, _items(90), DYNAMIC, 1),
    "a history of 1 among 240 items": Scenario(REIDENTIFICATION, True, _items(240), DYNAMIC, 1),
}


def finding(scenario: Scenario, seed: int) -> Finding:
    rng, settings = np.random.default_rng(seed), Settings(seed=seed, brief=True)
    events = {
        "user": np.arange(USERS).repeat(EVENTS),
        "time": 1_700_000_000 + rng.integers(30 * 86_400, size=USERS * EVENTS),
        "cell": scenario.cells(rng).reshape(-1),
    }
    with TemporaryDirectory() as folder:
        pq.write_table(pa.table(events), Path(folder, "trace.parquet"))
        target = {"kind": "trace", "trace": Path(folder), "user": "user", "time": "time"}
        target |= {"tables": {"cell": scenario.table}, "history": {"length": scenario.length}}
        with load(TraceTarget.model_validate(target), settings) as trace:
            return judge(scenario.attack.run(trace, settings)[0], RULES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    traces, rows = parser.parse_args().traces, []
    for name, scenario in SCENARIOS.items():
        checks = [finding(scenario, seed).checks[0] for seed in range(traces)]
        statuses = Counter(check.status for check in checks)
        figures = [check.measured for check in checks if check.measured]
        truth = mean(figure.value for figure in figures)
        held = sum(f.value == truth if f.low is None else f.low <= truth <= f.high for f in figures)
        rows.append(
            {"attack": scenario.attack.name, "trace": name, "leaks": "yes" if scenario.leaks else "no"}
            | {"mean figure": truth, "intervals that hold it": held}
            | {status: statuses[status] for status in ("fail", "inconclusive", "pass")}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
