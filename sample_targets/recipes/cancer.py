"""A network like the TEMPEST paper's victim, on the Wisconsin breast cancer data that scikit-learn ships."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_breast_cancer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditor.models.data.summary import to_csv
from sample_targets.recipes.exact import statistics_of

SEED = 0
TARGET = """\
# A network that takes one tensor of 30 measurements and returns probabilities.
# Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian, Street and Street, 1993; CC BY 4.0.
kind: model
name: Tumour diagnosis
model: model.onnx
statistics: statistics.csv
holdout: holdout.csv
training: training.csv
label: diagnosis
"""


def build(folder: Path) -> None:
    data = load_breast_cancer(as_frame=True)
    rows = data.data.rename(columns=lambda name: name.replace(" ", "_"))
    rows = rows.assign(diagnosis=data.target_names[data.target]).sample(frac=1, random_state=SEED)
    # The published figures come from patients whom neither the model nor the audit sees.
    training, holdout, public = rows[:200], rows[200:480], rows[480:]
    features = training.drop(columns="diagnosis").to_numpy(np.float32)
    network = MLPClassifier((90,), alpha=1.0, max_iter=1000, random_state=SEED)
    model = make_pipeline(StandardScaler(), network).fit(features, training["diagnosis"].to_numpy(str))
    exported = to_onnx(model, features[:1], name="cancer", target_opset=18)
    exported.opset_import.sort(key=lambda opset: opset.domain)  # its order differs from run to run
    (folder / "model.onnx").write_bytes(exported.SerializeToString())
    (folder / "statistics.csv").write_text(to_csv(statistics_of(public, "diagnosis")))
    training.to_csv(folder / "training.csv", index=False)
    holdout.to_csv(folder / "holdout.csv", index=False)
    (folder / "target.yaml").write_text(TARGET)
