"""Follow each model's plan as it is printed, and audit again: python -m benchmarks.plans [TARGET...]

Only the concerns that the plan says it passes are audited again, with another seed. `--data FOLDER` adds
models of the membership benchmark and two regressors.
"""

import argparse
import shlex
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

import auditor
from auditor.core.documents import to_yaml
from auditor.policy.policy import load_policy
from auditor.remediation import merged
from auditor.targets import concern_of, known_names, read_target
from benchmarks.exports import AUDITOR
from benchmarks.membership import prepare, statistics_file
from benchmarks.tables import print_table

CLASSIFIERS = {"forest": "adult", "xgboost": "wine_quality_white", "network": "adult"}
VICTIMS = (*CLASSIFIERS, "regressor", "column")
LOSSES = ("auc_lost", "r2_lost", "balanced_accuracy_lost")


def regressor(data: Path, folder: Path, *, two_outputs: bool) -> dict:
    """Train a forest on 600 abalones to give their rings, and before those their length if asked."""
    table = pd.read_csv(data / "abalone_regression.csv").select_dtypes("number")
    table = table.sample(2000, random_state=0)
    outputs = [table.columns[0], "label"] if two_outputs else ["label"]
    features = table.drop(columns=outputs).to_numpy("f")
    forest = RandomForestRegressor(30, random_state=0).fit(features[:600], table[outputs][:600].squeeze())
    model = to_onnx(forest, features[:1], target_opset=18)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(outputs)
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    table = table.drop(columns=outputs[:-1])
    target = {"kind": "model", "model": folder / "model.onnx", "label": "label"}
    target |= {"output": {"column": 1}} if two_outputs else {}
    return target | {"training": table[:600], "holdout": table[600:]}


def write_victim(name: str, data: Path, folder: Path) -> Path:
    if name in CLASSIFIERS:
        target = prepare(data, CLASSIFIERS[name], name, folder)
        target["inputs"] = [
            {key: float(value) if key in ("center", "scale") else value for key, value in each.items()}
            for each in target["inputs"]
        ]
    else:
        target = regressor(data, folder, two_outputs=name == "column")
    files = {"name": name, "model": "model.onnx", "statistics": statistics_file(target).name}
    for key in ("training", "holdout"):
        files[key] = f"{key}.csv"
        target[key].to_csv(folder / files[key], index=False)
    (folder / "target.yaml").write_text(to_yaml(target | files))
    return folder


def follow(target: Path, policy: str, out: Path) -> dict[str, object]:
    marks = []
    start = time.process_time()
    report = auditor.audit(target, policy, progress=lambda step: marks.append((step, time.process_time())))
    whole, (result,) = time.process_time() - start, report.targets
    bare = next(at for step, at in marks if step.endswith("mitigations")) - start
    row = {"Target": result.name, "Policy": policy, "Audit, CPU s": bare, "Mitigations, CPU s": whole - bare}
    if not (plan := result.plan):
        return row | {"Plan": "none needed"}
    constraints = load_policy(policy, known_names())[0].constraints
    lost = sum(step.cost[name].value for step in plan.steps for name in LOSSES if name in step.cost)
    limits = [step.facts["query_limit"] for step in plan.steps if "query_limit" in step.facts]
    obeys = lost <= constraints.max_quality_loss and all(n >= constraints.min_query_limit for n in limits)
    for step in plan.steps:
        if step.command:
            arguments = [target if word == "TARGET" else word for word in shlex.split(step.command)[1:]]
            done = subprocess.run(
                [*AUDITOR, *arguments, "--out", out], capture_output=True, text=True, check=False
            )
            print(step.command, done.stdout, done.stderr, sep="\n")
            obeys &= "more than the policy's" not in done.stdout
            target = out
    keys = merged(
        read_target(target).spec.model_dump(exclude_unset=True), YAML(typ="safe").load(plan.lines) or {}
    )
    promised = [concern for concern, verdict in plan.concerns.items() if verdict == "pass"]
    attacks = [attack for attack, concern in concern_of().items() if concern in promised]
    found = auditor.audit(keys, policy, seed=7, only=attacks, mitigations=False).concerns if promised else {}
    return row | {
        "Plan": ", ".join(step.mitigation for step in plan.steps) or "no step",
        "Quality lost": lost,
        "Obeys the constraints": obeys,
        "It says": ", ".join(f"{concern} {verdict}" for concern, verdict in plan.concerns.items()),
        "Followed": ", ".join(f"{concern} {found[concern]}" for concern in promised),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", type=Path)
    parser.add_argument("--data", type=Path, help="the folder that holds the public tables")
    parser.add_argument("--victims", nargs="+", choices=VICTIMS, default=VICTIMS)
    parser.add_argument("--policy", default="default")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the targets")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        root = given.out or Path(scratch)
        built = [write_victim(name, given.data, root / name) for name in given.victims] if given.data else []
        targets = enumerate([*given.targets, *built])
        print_table([follow(each, given.policy, root / f"followed-{at}") for at, each in targets])
