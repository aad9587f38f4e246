"""Targets made from the public data as a user would: trained, exported, and drafted with `auditor init`."""

import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

AUDITOR = [sys.executable, "-m", "auditor"]
ESTIMATORS = {
    "network": lambda: MLPClassifier((90,), max_iter=60, random_state=0),
    "forest": lambda: RandomForestClassifier(50, random_state=0),
}


def model_target(table: Path, family: str, folder: Path, most_rows: int = 16_000) -> Path:
    """A pipeline trained on half of the rows, with the other half for the holdout."""
    rows = pd.read_csv(table).sample(frac=1, random_state=0)[:most_rows]
    training, holdout = rows[::2], rows[1::2]
    numeric = list(rows.drop(columns="label").select_dtypes("number"))
    features = training.drop(columns="label").astype(dict.fromkeys(numeric, "float32"))
    text = [name for name in features if name not in numeric]
    steps = [("n", StandardScaler(), numeric), ("c", OneHotEncoder(handle_unknown="ignore"), text)]
    pipeline = make_pipeline(ColumnTransformer(steps, sparse_threshold=0), ESTIMATORS[family]())
    pipeline.fit(features, training["label"].to_numpy(str))
    folder.mkdir(parents=True)
    joblib.dump(pipeline, folder / "model.joblib")
    sample = features[:1].astype(dict.fromkeys(text, object))
    (folder / "model.onnx").write_bytes(to_onnx(pipeline, sample, target_opset=18).SerializeToString())
    training.to_csv(folder / "training.csv", index=False)
    holdout.to_csv(folder / "holdout.csv", index=False)
    init = [
        "init",
        "model.onnx",
        "--training",
        "training.csv",
        "--holdout",
        "holdout.csv",
        "--label",
        "label",
    ]
    subprocess.run([*AUDITOR, *init], cwd=folder, check=True, capture_output=True)
    return folder / "target.yaml"
