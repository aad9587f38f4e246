"""Follow each model's plan as it is printed, and audit again: python -m benchmarks.plans TARGET...

Only the concerns that the plan says it passes are audited again, with another seed.
"""

import argparse
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from ruamel.yaml import YAML

import auditor
from auditor.remediation import merged
from auditor.targets import concern_of, read_target
from benchmarks.exports import AUDITOR
from benchmarks.tables import print_table


def follow(target: Path, policy: str, out: Path) -> dict[str, object]:
    marks = []
    start = time.process_time()
    report = auditor.audit(target, policy, progress=lambda step: marks.append((step, time.process_time())))
    whole, (result,) = time.process_time() - start, report.targets
    bare = next(at for step, at in marks if step.endswith("mitigations")) - start
    row = {"Target": result.name, "Policy": policy, "Audit, CPU s": bare, "Mitigations, CPU s": whole - bare}
    if not (plan := result.plan):
        return row | {"Plan": "none needed"}
    for step in plan.steps:
        if step.command:
            arguments = [target if word == "TARGET" else word for word in shlex.split(step.command)[1:]]
            subprocess.run([*AUDITOR, *arguments, "--out", out], check=False)
            target = out
    keys = merged(
        read_target(target).spec.model_dump(exclude_unset=True), YAML(typ="safe").load(plan.lines) or {}
    )
    promised = [concern for concern, verdict in plan.concerns.items() if verdict == "pass"]
    attacks = [attack for attack, concern in concern_of().items() if concern in promised]
    found = auditor.audit(keys, policy, seed=7, only=attacks, mitigations=False).concerns if promised else {}
    return row | {
        "Plan": ", ".join(step.mitigation for step in plan.steps) or "no step",
        "It says": ", ".join(f"{concern} {verdict}" for concern, verdict in plan.concerns.items()),
        "Followed": ", ".join(f"{concern} {found[concern]}" for concern in promised),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", type=Path)
    parser.add_argument("--policy", default="default")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [follow(each, given.policy, Path(scratch, str(at))) for at, each in enumerate(given.targets)]
        )
