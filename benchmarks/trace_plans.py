"""Follow the plan for each trace as it is printed, and audit again with another seed.

The plan's lines are merged into the target, its keys are set, and the lines that it adds are attested. The
sample DLRM is also protected by the plan's own call and recorded again, and then needs no attestation.
"""

import argparse
import os
import re
import secrets
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

import auditor
from auditor.core.report import Plan
from auditor.remediation import merged
from auditor.targets import read_target
from auditor.traces.mitigations import costs, latency
from benchmarks import inference_traces, linking_traces, synthetic
from benchmarks.tables import print_table

Target = dict[str, Any]

SAMPLES = Path(__file__).parents[1] / "sample_targets"
ATTESTED = ("protection", "pad_to", "drop", "merge", "hash")
LOSSY = ("Deep Hash Embedding", "Merge", "Drop")
"""Words of the steps that change the model's outputs."""


def keys_of(path: Path) -> Target:
    return read_target(path).spec.model_dump(exclude_unset=True) | {"tables": tables_of(path)}


def tables_of(path: Path) -> Target:
    """A dump would leave out the hashes' keys."""
    return YAML(typ="safe").load(path)["tables"]


def written(file: Path, events: dict[str, Any], **keys: Any) -> Target:
    pq.write_table(pa.table(events), file)
    return (
        {"kind": "trace", "trace": file, "values": "raw"}
        | {n: n for n in ("user", "time") if n in events}
        | keys
    )


def targets(folder: Path, pattern: str) -> Iterator[tuple[str, Target]]:
    """Yield the samples, a trace like Alibaba's, and the planted leaks of the benchmarks of false alarms."""
    for name in ("shop", "dlrm"):
        if re.search(pattern, name):
            yield name, keys_of(SAMPLES / name / "target.yaml")
    if re.search(pattern, "three hashed tables"):
        yield (
            "three hashed tables",
            keys_of(synthetic.write_target(synthetic.Shape(20_000, tables=3), folder)),
        )
    file = folder / "trace.parquet"
    for name, linking in linking_traces.SCENARIOS.items():
        if linking.leaks and not linking.lacking and re.search(pattern, name):
            draw = linking_traces.Draw(np.random.default_rng(0), linking.queries)
            draw.time = np.asarray(linking.times(draw))
            events = {"user": draw.user, "time": 1_700_006_400 + draw.time}
            events |= {table: cells(draw) for table, (_, cells) in linking.tables.items()}
            tables = {table: dict(spec) for table, (spec, _) in linking.tables.items()}
            yield name, written(file, events, tables=tables, history=linking.history)
    for name, inference in (inference_traces.ATTRIBUTES | inference_traces.HASHES).items():
        if inference.leaks and not inference.as_rows and re.search(pattern, name):
            rng = np.random.default_rng(0)
            drawn = inference.columns(rng)
            events = {"time": 1_700_006_400 + rng.integers(30 * 86_400, size=len(drawn["user"]))}
            events |= {n: drawn[n] for n in ("time", "user", "group", *inference.tables) if n in drawn}
            yield name, written(file, events, tables=inference.tables, sensitive=["group"])


def attesting(policy: Target, controls: list[str]) -> Target:
    vouched = [{"control": each, "confirmed_by": "Benchmark", "expires": "2099-01-01"} for each in controls]
    return policy | {"attestations": vouched}


def follow(name: str, target: Target, policy: Target, folder: Path) -> dict[str, object]:
    # A declared protection is taken as deployed, so that the plan has only leaks to mend.
    declared = ["protection"] if any("protection" in spec for spec in target["tables"].values()) else []
    plan = auditor.audit(target, attesting(policy, declared)).targets[0].plan
    if not plan:
        return {"trace": name, "plan": "none", "it says": "", "followed": ""}
    lines = YAML(typ="safe").load(plan.lines) or {}
    keys = {
        key: f"{secrets.randbits(63)},{secrets.randbits(63)}" for key in re.findall(r"\w+_KEY", plan.lines)
    }
    added = [
        control for control in ATTESTED if re.search(rf"\b{control}:", plan.lines.replace("keep:", "merge:"))
    ]
    with patch.dict(os.environ, keys):
        followed = auditor.audit(
            merged(target, lines), attesting(policy, declared + added), seed=7, mitigations=False
        )
    labels = "; ".join(step.label for step in plan.steps)
    assert policy["constraints"]["max_quality_loss"] or not any(word in labels for word in LOSSY), labels
    again = f"; recorded again: {deployed(plan, policy, folder)}" if name == "dlrm" else ""
    verdicts = {"it says": "pass" if plan.passes else "no pass", "followed": followed.verdict + again}
    return {"trace": name, "plan": labels or "no step", **verdicts}


def deployed(plan: Plan, policy: Target, folder: Path) -> str:
    """Run the plan's code on the sample DLRM, and return the verdict on a new recording."""
    from sample_targets.recipes import dlrm

    scope = {"auditor": auditor, "model": dlrm.sample_model()}
    for step in plan.steps:
        exec(step.recipe or "", scope)
    dlrm.serve(scope["model"], folder / "protected", attributes=["age"])
    return auditor.audit(folder / "protected/target.yaml", policy, seed=7, mitigations=False).verdict


def steadiness(runs: int) -> dict[str, object]:
    """Time the methods afresh in each run, and count the tables whose choice ever changes."""
    sizes = product(np.geomspace(10, 10**8, 57).astype(int).tolist(), (16, 64, 256, 1024), (1, 4, 50))
    tables = [costs.StoredTable({"item": reads}, rows, row_bytes) for rows, row_bytes, reads in sizes]
    choices, worst = [], 1.0
    for _ in range(runs):
        for timing in vars(latency).values():
            getattr(timing, "cache_clear", lambda: None)()
        choices.append([])
        for table, methods in product(tables, (costs.METHODS, costs.EXACT_METHODS)):
            choices[-1].append(costs.fastest_method(table, methods))
            seconds = {method: costs.total_work(table, method).seconds for method in methods}
            worst = max(worst, seconds[choices[-1][-1]] / min(seconds.values()))
    changed = sum(len(set(each)) > 1 for each in zip(*choices, strict=True))
    return {
        "runs": runs,
        "choices": len(choices[0]),
        "ever changed": changed,
        "slowest, against the best": worst,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the traces")
    parser.add_argument("--policy", default="default")
    parser.add_argument("--max-quality-loss", type=float, default=0.02)
    parser.add_argument("--steadiness", type=int, metavar="RUNS", help="test the choice of methods instead")
    given = parser.parse_args()
    if given.steadiness:
        print_table([steadiness(given.steadiness)])
        return
    policy = {"extends": given.policy, "constraints": {"max_quality_loss": given.max_quality_loss}}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_table([follow(name, target, policy, folder) for name, target in targets(folder, given.only)])


if __name__ == "__main__":
    main()
