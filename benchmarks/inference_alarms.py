"""False alarms and false passes of the two inference attacks on synthetic traces, under `default`."""

import argparse
from collections import Counter
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from auditor.core.kinds import Attack, Settings
from auditor.core.report import Finding
from auditor.policy.policy import load_policy
from auditor.policy.rules import judge
from auditor.targets import known_names
from auditor.traces.attacks.hash_inversion import HASH_INVERSION
from auditor.traces.attacks.sampling import sampler
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace
from benchmarks import inference_evasions, inference_traces
from benchmarks.inference_traces import Scenario
from benchmarks.tables import print_table

RULES = load_policy("default", known_names())[0].rules
SCENARIOS, EVASIONS = (
    {name: (SENSITIVE_ATTRIBUTE, scenario) for name, scenario in module.ATTRIBUTES.items()}
    | {name: (HASH_INVERSION, scenario) for name, scenario in module.HASHES.items()}
    for module in (inference_traces, inference_evasions)
)


def finding(attack: Attack[Trace], scenario: Scenario, seed: int) -> Finding:
    columns, settings = scenario.columns(np.random.default_rng(seed)), Settings(seed=seed, brief=True)
    budget = len(columns["user"]) // 10 if scenario.thinned else sampler.MAX_ACCESSES
    with TemporaryDirectory() as folder, patch.object(sampler, "MAX_ACCESSES", budget):
        trace_file, tables = Path(folder, "trace.parquet"), dict(scenario.tables)
        if scenario.as_rows:
            values, counts = np.unique(columns["item"], return_counts=True)
            pq.write_table(
                pa.table({"value": values, "count": counts}), prior := Path(folder, "prior.parquet")
            )
            columns["item"] %= tables["item"]["hash"]["size"]
            tables["item"] = tables["item"] | {"prior": prior}
        pq.write_table(pa.table(columns), trace_file)
        target = {"kind": "trace", "trace": trace_file, "sensitive": "group", "tables": tables}
        target |= {"values": "rows" if scenario.as_rows else "raw"}
        target |= {name: name for name in ("user", "time") if name in columns}
        with load(TraceTarget.model_validate(target), settings) as trace:
            return judge(attack.run(trace, settings)[0], RULES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    parser.add_argument("--only", nargs="+", help="attacks, or names of traces")
    parser.add_argument(
        "--evasions", action="store_true", help="the traces that try to slip past the attacks"
    )
    given, rows = parser.parse_args(), []
    for name, (attack, scenario) in (EVASIONS if given.evasions else SCENARIOS).items():
        if given.only and not {name, attack.name} & set(given.only):
            continue
        findings = [finding(attack, scenario, seed) for seed in range(given.traces)]
        statuses = Counter(found.status for found in findings)
        rows.append(
            {"attack": attack.name, "trace": name, "leaks": "yes" if scenario.leaks else "no"}
            | {
                "metric": scenario.metric,
                "mean": mean(f.metrics[scenario.metric].value or 0.0 for f in findings),
            }
            | {status: statuses[status] for status in ("fail", "inconclusive", "pass")}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
