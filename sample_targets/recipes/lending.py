"""Synthetic loan applicants, and boosted trees that have learnt too much of them by heart."""

from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from auditor.core.documents import read_document
from auditor.core.files import write_files
from auditor.hardening import harden
from auditor.models.data.summary import to_csv
from auditor.models.target import ModelTarget
from sample_targets.recipes.exact import statistics_of

SEED = 0
TARGET = """\
# Boosted trees with one input for each column. The applicants are synthetic.
kind: model
name: Loan approval
context:
  purpose: Approves or declines applications for a loan
  people: Past applicants (synthetic)
model: model.onnx
statistics: statistics.csv
holdout: holdout.csv
training: training.csv
label: outcome
sensitive: [marital_status]
exposure:
  output: probabilities
"""
HARDENED = """\
# What `auditor harden` wrote for the lending sample, whose applicants are synthetic. Nothing deployable
# stops the copying of this model, so only the lender's own systems may query it: `access: internal`.
"""


def applicants(count: int, rng: np.random.Generator) -> pd.DataFrame:
    age = (19 + 56 * rng.beta(2, 3.2, count)).astype(int)
    employment = rng.choice(
        ["salaried", "self-employed", "temporary", "none"], count, p=[0.6, 0.17, 0.15, 0.08]
    )
    married = rng.random(count) < np.clip((age - 18) / 40, 0, 0.65)
    marital_status = np.where(
        married, "married", np.where(rng.random(count) < age / 130, "divorced", "single")
    )
    income = rng.lognormal(10.2 + 0.008 * age - 0.6 * (employment == "none"), 0.4)
    owner = rng.random(count) < 0.1 + 0.006 * age + 0.15 * married
    amount = income * rng.lognormal(-1.2, 0.55, count)
    debt_ratio = rng.beta(2, 5, count)
    late_payments = rng.poisson(0.2 + 1.6 * debt_ratio)
    credit_score = np.clip(rng.normal(640 + 1.2 * age - 28 * late_payments, 50), 300, 850)
    purpose = rng.choice(
        ["car", "home", "education", "business", "debt"], count, p=[0.3, 0.25, 0.1, 0.1, 0.25]
    )
    merit = (
        0.6
        + (credit_score - 670) / 38
        - 4.5 * (debt_ratio - 0.29)
        - 2.6 * (amount / income - 0.35)
        + 0.9 * married
        + 0.4 * owner
        - 1.1 * np.isin(employment, ["temporary", "none"])
        - 0.5 * (purpose == "business")
    )
    return pd.DataFrame(
        {
            "age": age,
            "income": income.round(-2),
            "amount": amount.round(-2),
            "debt_ratio": debt_ratio.round(2),
            "credit_score": credit_score.astype(int),
            "late_payments": late_payments,
            "employment": employment,
            "housing": np.where(owner, "owner", "tenant"),
            "purpose": purpose,
            "marital_status": marital_status,
            "outcome": np.where(merit + rng.logistic(size=count) > 0, "approved", "declined"),
        }
    )


def build(folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    training, holdout, public = (applicants(count, rng) for count in (3000, 4000, 5000))
    features = training.drop(columns="outcome")
    categorical = [name for name in features if features[name].dtype.kind not in "if"]
    encoder = ColumnTransformer(
        [("categories", OneHotEncoder(handle_unknown="ignore"), categorical)], remainder="passthrough"
    )
    trees = GradientBoostingClassifier(n_estimators=100, max_depth=7, learning_rate=0.15, random_state=SEED)
    model = make_pipeline(encoder, trees).fit(features, training["outcome"].to_numpy(str))
    types = {"i": Int64TensorType, "f": FloatTensorType}
    inputs = [(name, types.get(features[name].dtype.kind, StringTensorType)([None, 1])) for name in features]
    exported = convert_sklearn(model, "lending", inputs, target_opset=18)
    exported.opset_import.sort(key=lambda opset: opset.domain)  # its order differs from run to run
    (folder / "model.onnx").write_bytes(exported.SerializeToString())
    (folder / "statistics.csv").write_text(to_csv(statistics_of(public, "outcome")))
    training.to_csv(folder / "training.csv", index=False, float_format="%g")
    holdout.to_csv(folder / "holdout.csv", index=False, float_format="%g")
    (folder / "target.yaml").write_text(TARGET)
    _harden(folder, folder.with_name("lending_hardened"))


def _harden(original: Path, folder: Path) -> None:
    target = read_document(original / "target.yaml").parse(ModelTarget)
    files = harden(target.model_copy(update={"access": "internal"}), out=folder).files
    files[folder / "target.yaml"] = HARDENED.encode() + files[folder / "target.yaml"]
    write_files(files, overwrite=True)
