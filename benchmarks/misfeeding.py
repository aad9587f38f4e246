"""How often a wrong scale or column order is caught, and how often a right one is doubted.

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

from auditor import audit
from auditor.core.kinds import Settings
from auditor.models.data.summary import statistics_of, to_csv
from auditor.models.load import load
from auditor.models.target import Input, ModelTarget
from benchmarks.tables import print_table

DATASETS = ("german_credit", "diabetes", "cancer", "adult", "wine_quality_white")
ROWS = 3000
MODELS = {
    "logistic regression": lambda: LogisticRegression(C=0.3, max_iter=300),
    "network": lambda: MLPClassifier((32,), alpha=1, max_iter=100, random_state=0),
    "random forest": lambda: RandomForestClassifier(25, min_samples_leaf=2, random_state=0),
    "boosting": lambda: GradientBoostingClassifier(n_estimators=30, random_state=0),
}


def right_inputs(features: pd.DataFrame) -> list[Input]:
    """Scaling and one-hot encoding outside the model: the case in which the graph tells the least."""
    return [
        Input(feature=name, center=column.mean(), scale=column.std())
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


def mistakes(inputs: list[Input], weightiest: int) -> Iterator[tuple[str, list[Input]]]:
    yield "none", inputs
    yield "scaling left out", [i.model_copy(update={"center": 0, "scale": 1}) for i in inputs]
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
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    doubted, verdicts = defaultdict(lambda: defaultdict(list)), defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for name in DATASETS[: 1 if options.quick else None]:
            rows = pd.read_csv(options.data / f"{name}.csv").sample(frac=1, random_state=0).head(ROWS)
            training, holdout = rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :]
            inputs = right_inputs(training.drop(columns="label"))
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
            for family, make in MODELS.items():
                matrix = encoded(training, inputs)
                model = make().fit(matrix, training["label"].to_numpy(str))
                path.write_bytes(to_onnx(model, matrix[:1], target_opset=18).SerializeToString())
                for mistake, given in mistakes(inputs, int(np.argmax(weights))):
                    for files, keys in evidence.items():
                        target = ModelTarget(model=path, statistics=statistics, inputs=given, **keys)
                        with load(target, Settings()) as loaded:
                            doubted[mistake][files].append(loaded.doubt is not None)
                        if name == DATASETS[0] and files == "holdout":
                            verdict = "doubted" if loaded.doubt else audit(target, mitigations=False).verdict
                            verdicts[mistake][family] = verdict
    print_table(
        [
            {"mistake": mistake}
            | {files: f"{sum(found)} of {len(found)}" for files, found in by_files.items()}
            for mistake, by_files in doubted.items()
        ]
    )
    print_table([{f"verdicts on {DATASETS[0]}": mistake} | found for mistake, found in verdicts.items()])


if __name__ == "__main__":
    main()
