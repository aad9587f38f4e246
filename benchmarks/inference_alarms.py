"""False alarms and false passes of the two inference attacks, over seeded synthetic traces.

Each planted leak gives the best possible attacker an advantage of 0.4, twice the default limit.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.kinds import Attack, Settings
from auditor.core.report import Finding, Rule
from auditor.policy.rules import judge
from auditor.traces.attacks.hash_inversion import HASH_INVERSION
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace
from benchmarks.tables import print_table

Ints = np.typing.NDArray[np.int64]
Reads = Callable[[Ints, np.random.Generator], tuple[Ints, Ints]]
"""From each user's group to the user and the item of each access."""

LEAK, ITEMS, EVENTS = 0.4, 200, 20
RULES = [Rule(attack=a.name, metric="advantage", max=0.2) for a in (SENSITIVE_ATTRIBUTE, HASH_INVERSION)]


def _each(groups: Ints) -> Ints:
    return np.arange(len(groups)).repeat(EVENTS)


def long_tail(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    shares = 1 / np.arange(1, ITEMS + 1)
    return _each(groups), rng.choice(ITEMS, len(groups) * EVENTS, p=shares / shares.sum())


def flat(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    return _each(groups), rng.integers(ITEMS, size=len(groups) * EVENTS)


def telling_item(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Some users read, once, an item that only their group does."""
    user, item = long_tail(groups, rng)
    item[::EVENTS] = np.where(rng.random(len(groups)) < LEAK, ITEMS + groups, item[::EVENTS])
    return user, item


def faint_tastes(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Each of two groups reads its half of the items 55.9% of the time: a majority of 20 is right in 70%."""
    user, item = flat(groups, rng)
    return user, item // 2 * 2 + (groups[user] + (rng.random(len(user)) > 0.559)) % 2


def busier_group(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Some users of the second group read twice as much as anyone else."""
    reads = rng.integers(10, 20, len(groups)) * (1 + groups * (rng.random(len(groups)) < LEAK))
    return np.arange(len(groups)).repeat(reads), rng.integers(ITEMS, size=reads.sum())


def few_favourites(groups: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Five items, each of its own popularity, take 50% of the accesses, the first of them 16.7%."""
    user = _each(groups)
    favourite = rng.choice(5, len(user), p=np.arange(5, 0, -1) / 15)
    return user, np.where(rng.random(len(user)) < 0.5, favourite, rng.integers(5, 300, len(user)))


@dataclass(frozen=True)
class Scenario:
    attack: Attack[Trace]
    leaks: bool
    reads: Reads
    table: dict[str, Any] = field(default_factory=dict)
    shares: tuple[float, ...] = (0.5, 0.5)
    shuffled: bool = False


def _hash(scheme: str, size: int) -> dict[str, Any]:
    return {"hash": {"scheme": scheme, "size": size} | ({} if scheme == "modulo" else {"key": 77})}


ORAM, SKEWED = {"protection": "oram"}, (0.5, 0.25, 0.15, 0.1)
SCENARIOS = {
    "attribute shuffled": Scenario(SENSITIVE_ATTRIBUTE, False, telling_item, shuffled=True),
    "shuffled, four groups": Scenario(SENSITIVE_ATTRIBUTE, False, telling_item, {}, SKEWED, shuffled=True),
    "shuffled, 5% minority": Scenario(SENSITIVE_ATTRIBUTE, False, telling_item, {}, (0.95, 0.05), True),
    "telling item under ORAM": Scenario(SENSITIVE_ATTRIBUTE, False, telling_item, ORAM),
    "telling item": Scenario(SENSITIVE_ATTRIBUTE, True, telling_item),
    "telling item, four groups": Scenario(SENSITIVE_ATTRIBUTE, True, telling_item, {}, SKEWED),
    "telling item, 5% minority": Scenario(SENSITIVE_ATTRIBUTE, True, telling_item, {}, (0.95, 0.05)),
    "faint tastes": Scenario(SENSITIVE_ATTRIBUTE, True, faint_tastes),
    "read counts under ORAM": Scenario(SENSITIVE_ATTRIBUTE, True, busier_group, ORAM),
    "flat prior, shift": Scenario(HASH_INVERSION, False, flat, _hash("shift", ITEMS)),
    "flat prior, siphash": Scenario(HASH_INVERSION, False, flat, _hash("siphash", 10 * ITEMS)),
    "long tail under ORAM": Scenario(HASH_INVERSION, False, long_tail, _hash("shift", ITEMS) | ORAM),
    "2.5 values a row, modulo": Scenario(HASH_INVERSION, True, flat, _hash("modulo", 80)),
    "five favourites, siphash": Scenario(HASH_INVERSION, True, few_favourites, _hash("siphash", 10_000)),
}


def finding(scenario: Scenario, seed: int) -> Finding:
    rng, settings = np.random.default_rng(seed), Settings(seed=seed, brief=True)
    groups = rng.choice(len(scenario.shares), rng.integers(300, 1500), p=scenario.shares)
    user, item = scenario.reads(groups, rng)
    groups = rng.permutation(groups) if scenario.shuffled else groups
    with TemporaryDirectory() as folder:
        events = {"user": user, "item": item, "group": groups[user]}
        pq.write_table(pa.table(events), Path(folder, "trace.parquet"))
        target = {
            "kind": "trace",
            "trace": Path(folder),
            "values": "raw",
            "user": "user",
            "sensitive": "group",
        }
        target |= {"tables": {"item": {"role": "dynamic", **scenario.table}}}
        with load(TraceTarget.model_validate(target), settings) as trace:
            return judge(scenario.attack.run(trace, settings)[0], RULES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    parser.add_argument("--only", choices=[rule.attack for rule in RULES])
    given, rows = parser.parse_args(), []
    for name, scenario in SCENARIOS.items():
        if given.only not in (None, scenario.attack.name):
            continue
        findings = [finding(scenario, seed) for seed in range(given.traces)]
        statuses = Counter(found.status for found in findings)
        rows.append(
            {"attack": scenario.attack.name, "trace": name, "leaks": "yes" if scenario.leaks else "no"}
            | {"mean advantage": mean(found.metrics["advantage"].value or 0.0 for found in findings)}
            | {status: statuses[status] for status in ("fail", "inconclusive", "pass")}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
