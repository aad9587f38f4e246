"""The attacks on a model's file: members found from its parameters, and the cost of finding stored rows."""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, neighbors
from sklearn.metrics import roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from auditor.core.kinds import Settings
from auditor.core.threads import one_thread
from auditor.models.attacks.membership import MEMBERSHIP
from auditor.models.attacks.parameters import parameter_scores
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.load import load
from auditor.models.model import Examples, Model
from auditor.models.sources.onnx.graph import read_graph
from auditor.models.target import ModelTarget
from benchmarks.tables import print_table

TABLES = ("adult", "abalone_regression", "wine_quality_white", "synthetic")
FAMILIES: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "LightGBM": (LGBMClassifier, LGBMRegressor, {"verbose": -1, "n_jobs": 1}),
    "XGBoost": (XGBClassifier, XGBRegressor, {"n_jobs": 1}),
    "GradientBoosting": (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, {}),
    "RandomForest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, {}),
}
TUNED = {"learning_rate": 0.0437, "reg_lambda": 2.7, "reg_alpha": 0.3, "scale_pos_weight": 2.5}
VARIANTS: dict[str, dict[str, Any]] = {
    "LightGBM, tuned": {"params": TUNED},
    "LightGBM, 5,000 members": {"members": 5000},
    "LightGBM, 20,000 members (synthetic)": {"members": 20_000, "table": "synthetic"},
    "LightGBM, 80% of the rows a tree": {"params": {"subsample": 0.8, "subsample_freq": 1}},
    "XGBoost, 50% of the rows a tree": {"family": "XGBoost", "params": {"subsample": 0.5}},
    "LightGBM, a tenth of the members unlisted": {"unlisted": 0.1},
    "LightGBM, trained on none of the candidates": {"strangers": True},
    "GradientBoosting": {"family": "GradientBoosting"},
    "RandomForest": {"family": "RandomForest"},
    "RandomForest, 5 rows a leaf": {"family": "RandomForest", "params": {"min_samples_leaf": 5}},
}


def read_table(data: Path, name: str, rows: int = 60_000) -> pd.DataFrame:
    """Return a table in a random order, one-hot encoded, with classes as their indices."""
    rng = np.random.default_rng(0)
    if name == "synthetic":
        x = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
        return x.astype("f").assign(label=1 * (x.x0 + x.x1 * x.x2 + rng.normal(size=rows) > 1))
    table = pd.read_csv(data / f"{name}.csv").sample(frac=1, random_state=rng)
    labels = table.pop("label")
    x = pd.DataFrame(pd.get_dummies(table).to_numpy("f"))
    label = labels.to_numpy(float) if "regression" in name else pd.factorize(labels, sort=True)[0]
    return x.add_prefix("x").assign(label=label)


def as_model(estimator: Any, training: pd.DataFrame, holdout: pd.DataFrame) -> Model:
    """Export a fitted estimator, and load it as a target whose file others can get."""
    features = holdout.drop(columns="label")
    types = [("X", FloatTensorType([None, features.shape[1]]))]
    if convert := {"lightgbm": onnxmltools.convert_lightgbm, "xgboost": onnxmltools.convert_xgboost}.get(
        type(estimator).__module__.partition(".")[0]
    ):
        proto = convert(estimator, initial_types=types)
    else:
        proto = to_onnx(estimator, features.to_numpy()[:1])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.onnx")).write_bytes(proto.SerializeToString())
        files = {"model": path, "statistics": features.describe(), "training": training, "holdout": holdout}
        with load(
            ModelTarget(**files, label="label", access="file", inputs_verified=True), Settings()
        ) as model:
            assert model.graph.stored  # read before the folder goes
            return model


def victim(
    data: Path,
    table: str = "adult",
    family: str = "LightGBM",
    *,
    members: int = 2000,
    params: dict[str, Any] | None = None,
    unlisted: float = 0,
    strangers: bool = False,
) -> Model:
    """Train a model on `members` rows, with as many other candidates."""
    rows = read_table(data, table)
    classifier, regressor, quiet = FAMILIES[family]
    estimator = (regressor if "regression" in table else classifier)(random_state=0, **quiet, **params or {})
    fitted = rows[-members:] if strangers else rows[:members]
    estimator.fit(fitted.drop(columns="label").to_numpy(), fitted["label"])
    return as_model(estimator, rows[int(unlisted * members) : members], rows[members : 2 * members])


def attack(model: Model) -> dict[str, object]:
    """Return the share of members found at 1% false positives, with the cost."""
    start = time.process_time()
    (scores,) = parameter_scores(model, Settings()).values()
    member = np.arange(len(scores.values)) < len(model.training.rows)
    false, true, _ = roc_curve(member, scores.values)
    return {
        "Found, %": 100 * np.interp(0.01, false, true),
        "CPU s": time.process_time() - start,
        "Peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def defaults(data: Path) -> Iterator[dict[str, object]]:
    """Default LightGBM and XGBoost models, with 2,000 members among 4,000 candidates."""
    for table in TABLES:
        for family in ("LightGBM", "XGBoost"):
            yield {"Table": table, "Victim": family} | attack(victim(data, table, family))


def lira(data: Path) -> Iterator[dict[str, object]]:
    """The same victims, attacked through their answers alone."""
    for table in TABLES:
        for family in ("LightGBM", "XGBoost"):
            (found,) = MEMBERSHIP.run(replace(victim(data, table, family), target=None), Settings())
            rates = {
                name: 100 * each.metrics["tpr_at_1pct_fpr"].value for name, each in found.strategies.items()
            }
            yield {"Table": table, "Victim": family, "LiRA, %": rates["lira"], "Best, %": max(rates.values())}


def variants(data: Path) -> Iterator[dict[str, object]]:
    """Harder cases and other families, on Adult unless stated."""
    for name, options in VARIANTS.items():
        yield {"Victim": name} | attack(victim(data, **options))


def stored(data: Path) -> Iterator[dict[str, object]]:
    """The search for stored rows in a nearest-neighbour model of growing size, with as many holdout rows."""
    for count in (2000, 20_000, 200_000):
        rows = read_table(data, "synthetic", 2 * count)
        features = rows.drop(columns="label").to_numpy()
        estimator = make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor())
        estimator.fit(features[:count], rows["label"][:count])
        graph = read_graph(to_onnx(estimator, features[:1]).SerializeToString())
        # The model's answers are not needed, and would cost the square of the rows.
        small = as_model(
            ensemble.RandomForestClassifier(1).fit(features[:50], rows["label"][:50]), rows[:50], rows[50:100]
        )
        training, holdout = (Examples(part.astype(float)) for part in np.split(features, 2))
        start = time.process_time()
        (found,) = STORED_DATA.run(
            replace(small, graph=graph, training=training, holdout=holdout), Settings()
        )
        yield {"Rows kept": count, "Found": found.facts["matched_rows"], "CPU s": time.process_time() - start}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (defaults, lira, variants, stored)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the CSV files")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    with one_thread():
        for name in given.only:
            print_table(list(parts[name](given.data)))
