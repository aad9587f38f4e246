"""What `auditor harden` costs and achieves: python -m benchmarks.harden --data FOLDER

Each model has its library's defaults. The hardened one is audited afresh with another seed, and both are
scored with scikit-learn on the holdout rows.
"""

import argparse
import resource
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxmltools
import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score, roc_auc_score
from xgboost import XGBClassifier

import auditor  # before onnxruntime, whose telemetry it turns off
from auditor.core.documents import to_yaml
from auditor.models.data.summary import to_csv
from benchmarks.exports import AUDITOR
from benchmarks.tables import print_table
from sample_targets.recipes.exact import statistics_of

ESTIMATORS = {
    "lightgbm": lambda: LGBMClassifier(verbose=-1),
    "xgboost": XGBClassifier,
    "forest": lambda: RandomForestClassifier(random_state=0),
}
TABLES = ("adult", "credit")
PEOPLE = ["membership", "attribute_inference", "stored_data"]


def credit(count: int) -> pd.DataFrame:
    """Synthetic borrowers, of whom 6% default."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(count, 15)).round(3), columns=[f"x{at}" for at in range(15)])
    risk = -3.9 + rows.x0 + 0.7 * rows.x1 - 0.6 * rows.x2 + 0.5 * rows.x3 * rows.x4 + 0.4 * rows.x5.abs()
    defaults = rng.random(count) < 1 / (1 + np.exp(-risk))
    return rows.assign(sex=rng.choice(["f", "m"], count), label=np.where(defaults, "yes", "no"))


def write_target(table: pd.DataFrame, rows: int, family: str, threshold: float, folder: Path) -> np.ndarray:
    """Train on the first rows, one-hot encoded outside the graph. Return the encoded holdout."""
    raw = table.drop(columns="label")
    categories = {name: sorted(raw[name].unique()) for name in raw if raw[name].dtype.kind not in "if"}
    columns = [raw[[n]].to_numpy() == categories[n] if n in categories else raw[[n]] for n in raw]
    features, classes = np.hstack(columns).astype("f"), sorted(table.label.unique())
    model = ESTIMATORS[family]().fit(features[:rows], (table.label == classes[1])[:rows].astype(int))
    inputs = [("x", FloatTensorType([None, features.shape[1]]))]
    export = {
        "lightgbm": lambda: onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False),
        "xgboost": lambda: onnxmltools.convert_xgboost(model, initial_types=inputs),
        "forest": lambda: to_onnx(model, features[:1], target_opset=18, options={"zipmap": False}),
    }
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(export[family]().SerializeToString())
    (folder / "statistics.csv").write_text(to_csv(statistics_of(table[rows:], "label")))
    table[:rows].to_csv(folder / "training.csv", index=False)
    table[rows:].to_csv(folder / "holdout.csv", index=False)
    target = {
        "kind": "model",
        "model": "model.onnx",
        **{name: f"{name}.csv" for name in ("statistics", "training", "holdout")},
        "label": "label",
        "classes": classes,
        "sensitive": ["sex"],
        "output": {"threshold": threshold},
        "inputs": [{"feature": n, **({"one_hot": categories[n]} if n in categories else {})} for n in raw],
    }
    (folder / "target.yaml").write_text(to_yaml(target))
    return features[rows:]


def measure(name: str, family: str, given: argparse.Namespace, folder: Path) -> dict[str, object]:
    if name == "adult":
        table = pd.read_csv(given.data / "adult.csv").sample(frac=1, random_state=0).replace("?", "unknown")
    else:
        table = credit(given.rows + 10_000)
    threshold, out = 0.15 if name == "credit" else 0.5, folder / "hardened"
    features = write_target(table, given.rows, family, threshold, folder)
    command, start = [*AUDITOR, "harden", folder, "--policy", given.policy, "--out", out], _child_seconds()
    row = {"Table": name, "Model": family, "Exit": subprocess.run(command, check=False).returncode}
    row["CPU seconds"] = _child_seconds() - start
    if not out.exists():
        return row
    truth = (table.label == max(table.label))[given.rows :]
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)  # LightGBM declares one row for its label output
    sessions = [onnxruntime.InferenceSession(each / "model.onnx") for each in (folder, out)]
    scores = [session.run(None, {session.get_inputs()[0].name: features})[1][:, 1] for session in sessions]
    row["AUC"] = " → ".join(f"{roc_auc_score(truth, own):.3f}" for own in scores)
    row["Recall"] = " → ".join(f"{recall_score(truth, own >= threshold):.0%}" for own in scores)
    report = auditor.audit(out, given.policy, seed=7, only=PEOPLE, mitigations=False)
    membership = next(f for f in report.targets[0].findings if f.attack == "membership").metrics
    row |= {metric: membership[metric].value for metric in ("auc", "worst_group_auc", "tpr_at_1pct_fpr")}
    return row | {"Fresh audit": report.concerns["people"]}


def _child_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds adult.csv")
    parser.add_argument("--rows", type=int, default=25_000, help="to train on")
    parser.add_argument("--policy", default="default")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--models", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the targets")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        root = options.out or Path(scratch)
        for table_name in options.tables:
            print_table([measure(table_name, m, options, root / f"{table_name}-{m}") for m in options.models])
