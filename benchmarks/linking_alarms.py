"""False alarms and false passes of identification and re-identification, over seeded synthetic traces."""

import argparse
import re
from collections import Counter
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.kinds import Settings
from auditor.core.policy_terms import Rule
from auditor.core.report import Finding
from auditor.policy.rules import judge
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from benchmarks.linking_traces import SCENARIOS, Draw, Scenario
from benchmarks.tables import print_table

RULES = [
    Rule(attack="identification", metric="min_k", min=5),
    Rule(attack="reidentification", metric="advantage", max=0.2),
    Rule(attack="reidentification", metric="fingerprinted_users", max=0),
]


def finding(scenario: Scenario, seed: int) -> Finding:
    """Return the worst finding on one seeded trace."""
    draw, settings = Draw(np.random.default_rng(seed), scenario.queries), Settings(seed=seed, brief=True)
    draw.time = np.asarray(scenario.times(draw))
    events = {"user": draw.user, "time": 1_700_006_400 + draw.time}
    events |= {name: cells(draw) for name, (_, cells) in scenario.tables.items()}
    events |= {name: pa.array(events[name], mask=lacks(draw)) for name, lacks in scenario.lacking.items()}
    attack = IDENTIFICATION if scenario.metric == "min_k" else REIDENTIFICATION
    # A leak must be found by its own rule, and no rule may raise a false alarm.
    rules = [rule for rule in RULES if rule.metric == scenario.metric or not scenario.leaks]
    with TemporaryDirectory() as folder:
        pq.write_table(pa.table(events), Path(folder, "trace.parquet"))
        target = {"kind": "trace", "trace": Path(folder), "user": "user", "time": "time"}
        target |= {"tables": {name: spec for name, (spec, _) in scenario.tables.items()}}
        with load(TraceTarget.model_validate(target | {"history": scenario.history}), settings) as trace:
            found = [judge(measured, rules) for measured in attack.run(trace, settings)]
    order = ("fail", "inconclusive", "pass", "not_tested")
    return min(
        found, key=lambda each: (order.index(each.status), -(each.metrics[scenario.metric].value or 0))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    parser.add_argument("--only", default="", help="a pattern for the names of the traces")
    arguments, rows = parser.parse_args(), []
    for name, scenario in SCENARIOS.items():
        if not re.search(arguments.only, name):
            continue
        findings = [finding(scenario, seed) for seed in range(arguments.traces)]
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
