"""Membership inference beside SACRO-ML's online LiRA, which gets the true recipe while we get the ONNX file.

python -m benchmarks.membership --data DATA --peer PYTHON --cache FOLDER [--tables adult ...]

PYTHON is the interpreter of an environment that has sacroml 2.0. Its results are kept in FOLDER.
"""

import argparse
import json
import pickle
import subprocess
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import onnxmltools
import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import auditor
from auditor.models.data.summary import to_csv
from benchmarks.tables import print_table
from sample_targets.recipes.exact import statistics_of

MEMBERS = 2000
TABLES = {
    "adult": lambda label: label.str.contains(">"),
    "german_credit": lambda label: label == label.max(),
    "wine_quality_white": lambda label: label.clip(5, 7) - 5,
    # The attacks were developed without these two.
    "abalone_regression": lambda label: label > 9,
    "diabetes": lambda label: label == label.max(),
}
FAMILIES = {
    "forest": lambda: RandomForestClassifier(min_samples_leaf=3, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_jobs=1),
    "network": lambda: MLPClassifier((64, 32), learning_rate_init=0.01, max_iter=60, random_state=0),
    "linear": lambda: LogisticRegression(max_iter=1000),
}
LEAKS = 0.03
"""A victim leaks if either attack finds this share of its members at 1% false positives."""


def prepare(data, table, family, folder):
    """Train a victim, write it as ONNX for us and as a pickle for the peer, and return its target."""
    frame = pd.read_csv(data / f"{table}.csv", keep_default_na=False)
    frame = frame.drop_duplicates().sample(frac=1, random_state=0)[: 2 * MEMBERS]
    frame["label"] = TABLES[table](frame["label"]).astype(int)
    size, labels = len(frame) // 2, frame["label"].to_numpy()
    columns, inputs = [], []
    for name, values in frame.drop(columns="label").items():
        if pd.api.types.is_numeric_dtype(values):
            center, scale = values[:size].mean(), values[:size].std()
            columns.append((values - center) / scale)
            inputs.append({"feature": name, "center": center, "scale": scale})
        else:
            frame[name] = values = values.replace("?", "unknown")
            columns.append(pd.get_dummies(values))
            inputs.append({"feature": name, "one_hot": list(columns[-1])})
    matrix = np.column_stack(columns).astype(
        float
    )  # in single precision the peer fails on a probability of 1
    estimator = FAMILIES[family]().fit(matrix[:size], labels[:size])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(exported(estimator, matrix).SerializeToString())
    victim = estimator, matrix[:size], labels[:size], matrix[size:], labels[size:]
    (folder / "victim.pickle").write_bytes(pickle.dumps(victim))
    files = {"training": frame[:size], "holdout": frame[size:]}
    return {"kind": "model", "model": folder / "model.onnx", "inputs": inputs, "label": "label", **files}


def exported(estimator, matrix):
    types = [("x", FloatTensorType([None, matrix.shape[1]]))]
    if isinstance(estimator, LGBMClassifier):
        return onnxmltools.convert_lightgbm(estimator, initial_types=types)
    if isinstance(estimator, XGBClassifier):
        return onnxmltools.convert_xgboost(estimator, initial_types=types)
    return to_onnx(estimator, matrix[:1].astype(np.float32), target_opset=18)


def peers_result(python, folder):
    path = folder / "peer.json"
    if not path.exists():
        script = Path(__file__).with_name("sacroml_lira.py")
        subprocess.run([python, script, folder / "victim.pickle", path], check=True)
    result = json.loads(path.read_text())
    return result["auc"], float(np.interp(0.01, result["fpr"], result["tpr"])), result["seconds"]


def our_result(target):
    target = target | {"statistics": statistics_file(target)}
    start = time.process_time()
    report = auditor.audit(target, only=["membership"], mitigations=False)
    seconds = time.process_time() - start
    (finding,) = (each for each in report.targets[0].findings if each.attack == "membership")
    return finding, seconds


def statistics_file(target):
    path = target["model"].with_name("statistics.csv")
    path.write_text(to_csv(statistics_of(pd.concat([target["training"], target["holdout"]]), "label")))
    return path


def compare(data, tables, python, cache):
    """Our figure is always that of the one strategy `shadow`, and not the best of five."""
    rows = []
    for table, family in product(tables, FAMILIES):
        folder = cache / f"{table}-{family}"
        finding, seconds = our_result(prepare(data, table, family, folder))
        ours = finding.strategies["shadow"].metrics
        auc, found, peer_seconds = peers_result(python, folder)
        figures = {"AUC": ours["auc"].value, "peer's AUC": auc, "found": ours["tpr_at_1pct_fpr"].value}
        figures |= {"peer finds": found, "CPU s": seconds, "peer's CPU s": peer_seconds}
        rows.append({"table": table, "victim": family} | figures)
        print(rows[-1], flush=True)
    print_table(rows)
    ratios = [
        row["found"] / row["peer finds"] for row in rows if max(row["found"], row["peer finds"]) >= LEAKS
    ]
    time_share = sum(row["CPU s"] for row in rows) / sum(row["peer's CPU s"] for row in rows)
    summary = {
        "victims that leak": len(ratios),
        "median ratio": np.median(ratios),
        "lowest ratio": min(ratios),
    }
    print_table([summary | {"share of the peer's CPU time": time_share}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        compare(given.data, given.tables, given.peer, given.cache)
