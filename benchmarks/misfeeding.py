"""How often a wrong scale or column order is caught, and how often right inputs are doubted.

python -m benchmarks.misfeeding --data FOLDER [--quick]
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from auditor.core.kinds import Settings
from auditor.models.data.summary import to_csv
from auditor.models.load import load
from auditor.models.target import Input, ModelTarget
from benchmarks.tables import print_table
from sample_targets.recipes.exact import statistics_of

DATASETS = ("german_credit", "diabetes", "cancer", "adult", "wine_quality_white")
ROWS = 3000
MODELS = {
    "logistic regression": lambda: LogisticRegression(C=0.3, max_iter=300),
    "network": lambda: MLPClassifier((32,), alpha=1, max_iter=100, random_state=0),
    "random forest": lambda: RandomForestClassifier(25, min_samples_leaf=2, random_state=0),
    "boosting": lambda: GradientBoostingClassifier(n_estimators=30, random_state=0),
}


def right_inputs(features: pd.DataFrame, scaled: bool) -> list[Input]:
    """One-hot encoding outside the model, and with `scaled` the scaling too: then the graph tells least."""
    return [
        Input(feature=name, **({"center": column.mean(), "scale": column.std()} if scaled else {}))
        if column.dtype.kind in "if"
        else Input(feature=name, one_hot=sorted(set(column)))
        for name, column in features.items()
    ]


def encoded(frame: pd.DataFrame, inputs: list[Input]) -> np.ndarray:
    columns = [
        frame[[i.feature]].to_numpy() == np.array(i.one_hot)
        if i.one_hot
        else (frame[i.feature] - i.center) / i.scale
        for i in inputs
    ]
    return np.column_stack(columns).astype(np.float32)


def mistakes(
    inputs: list[Input], otherwise: list[Input], weightiest: int
) -> Iterator[tuple[str, list[Input]]]:
    yield "none", inputs
    yield "scaling left out or done twice", otherwise
    one = inputs[weightiest].model_copy(update={"scale": inputs[weightiest].scale / 100})
    yield "one scale 100 times off", [*inputs[:weightiest], one, *inputs[weightiest + 1 :]]
    yield "order reversed", inputs[::-1]
    yield "order shuffled", [inputs[at] for at in np.random.default_rng(0).permutation(len(inputs))]
    other = next(at for at, i in reversed(list(enumerate(inputs))) if not i.one_hot and at != weightiest)
    swapped = list(inputs)
    swapped[weightiest], swapped[other] = inputs[other], inputs[weightiest]
    yield "two columns swapped", swapped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="the first data set only")
    parser.add_argument("--scaler-in-graph", action="store_true", help="export the scaler with the model")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    doubted = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for name in DATASETS[: 1 if options.quick else None]:
            rows = pd.read_csv(options.data / f"{name}.csv").sample(frac=1, random_state=0).head(ROWS)
            training, holdout = rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :]
            features, outside = training.drop(columns="label"), not options.scaler_in_graph
            inputs, otherwise = right_inputs(features, outside), right_inputs(features, not outside)
            commonest = training["label"] == training["label"].max()
            weights = [0 if i.one_hot else abs(training[i.feature].corr(commonest)) for i in inputs]
            evidence = {
                "training and holdout": {"training": training, "holdout": holdout, "label": "label"},
                "holdout": {"holdout": holdout, "label": "label"},
                "holdout without labels": {"holdout": holdout},
                "statistics alone": {},
            }
            statistics = Path(folder, "statistics.csv")
            statistics.write_text(to_csv(statistics_of(training, "label")))
            for make in MODELS.values():
                matrix = encoded(training, inputs)
                model = make() if outside else make_pipeline(StandardScaler(), make())
                model.fit(matrix, training["label"].to_numpy(str))
                path.write_bytes(to_onnx(model, matrix[:1], target_opset=18).SerializeToString())
                for mistake, given in mistakes(inputs, otherwise, int(np.argmax(weights))):
                    for files, keys in evidence.items():
                        target = ModelTarget(model=path, statistics=statistics, inputs=given, **keys)
                        with load(target, Settings()) as loaded:
                            doubted[mistake][files].append(loaded.doubt is not None)
    print_table(
        [
            {"mistake": mistake}
            | {files: f"{sum(found)} of {len(found)}" for files, found in by_files.items()}
            for mistake, by_files in doubted.items()
        ]
    )


if __name__ == "__main__":
    main()
