"""Nothing that `harden --epsilon` writes may depend on the training rows, but for the noisy weights."""

import json
from datetime import datetime

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

import auditor
from auditor.cli import app
from auditor.core.errors import InputError
from auditor.hardening import harden
from auditor.models.mitigations import dp_network, dp_sgd
from auditor.models.mitigations.dp_data import EncodedRows
from auditor.tables.sheets import read_sheet
from tests.models.builders import NUMBERS, export, people

TRAINING, HOLDOUT = people(1000), people(400, seed=1)
TARGET = """{kind: model, model: model.onnx, statistics: statistics.csv,
  holdout: holdout.csv, training: training.csv, label: y}"""


def changed(frame, **cells):
    frame = frame.copy()
    frame.loc[0, list(cells)] = list(cells.values())
    return frame


def with_gaps(count):
    return TRAINING.assign(income=TRAINING.income.mask(TRAINING.index < count))


def write_target(folder, training, holdout=HOLDOUT):
    """The original model and the statistics are both made from the training rows, extremes and all."""
    folder.mkdir()
    complete = training.dropna()
    encoder = ColumnTransformer(
        [("city", OneHotEncoder(handle_unknown="ignore"), ["city"]), ("numbers", StandardScaler(), NUMBERS)]
    )
    learner = LinearRegression() if training.y.dtype.kind == "f" else LogisticRegression()
    features = complete.drop(columns="y").astype(dict.fromkeys(NUMBERS, "f"))
    export(folder / "model.onnx", make_pipeline(encoder, learner).fit(features, complete.y), features)
    figures = training[NUMBERS].describe().T.rename_axis("feature").reset_index()
    shares = training.city.value_counts(normalize=True)
    cities = pd.DataFrame({"feature": "city", "category": shares.index, "share": shares.to_numpy()})
    pd.concat([figures, cities]).to_csv(folder / "statistics.csv", index=False)
    training.to_csv(folder / "training.csv", index=False)
    holdout.to_csv(folder / "holdout.csv", index=False)
    (folder / "target.yaml").write_text(TARGET)
    return folder


@pytest.fixture
def hardened(tmp_path, monkeypatch):
    """Gives what `harden` wrote with the weights blanked, and the rows that reached DP-SGD."""
    seen = []

    def train(rows, **settings):
        seen.append({(*row, label) for row, label in zip(rows.inputs, rows.labels, strict=True)})
        return dp_sgd.train(rows, **settings)

    def run(training, holdout=HOLDOUT):
        folder = write_target(tmp_path / str(len(seen)), training, holdout)
        result = CliRunner().invoke(app, ["harden", str(folder), "--epsilon", "2", "--out", f"{folder}/out"])
        assert result.exit_code == 0, result.output
        auditor.check(folder / "out")
        files = {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
        model = onnx.load_model_from_string(files["model.onnx"])
        for weights in model.graph.initializer:
            weights.raw_data = b""
        return files | {"model.onnx": model.SerializeToString()}, seen[-1]

    monkeypatch.setattr(dp_sgd, "STEPS", 2)
    monkeypatch.setattr(dp_sgd, "ORDERS", [8, 16, 32])
    monkeypatch.setattr(dp_network, "train", train)
    return run


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(TRAINING, changed(TRAINING, income=987_654), id="an extreme value"),
        pytest.param(TRAINING, changed(TRAINING, city="Hallstatt"), id="a category of one"),
        pytest.param(TRAINING, changed(TRAINING, y="appeal"), id="a class of one"),
        pytest.param(TRAINING, TRAINING[1:], id="one row fewer"),
        pytest.param(with_gaps(200), with_gaps(201), id="one more row that the original refuses"),
    ],
)
def test_one_training_row_changes_nothing_but_the_weights(hardened, first, second):
    (files, rows), (other_files, other_rows) = hardened(first), hardened(second)
    assert files == other_files
    assert len(rows) == 1000
    assert len(rows - other_rows) == 1
    assert len(other_rows - rows) <= 1


@pytest.mark.usefixtures("hardened")
def test_one_cell_cannot_turn_the_other_rows_thousands_into_decimals(tmp_path):
    folder = write_target(tmp_path / "target", TRAINING)
    training, holdout = (
        rows.assign(income=rows.income.abs().map("{:,.0f}".format)) for rows in (TRAINING, HOLDOUT)
    )
    holdout.to_csv(folder / "holdout.csv", index=False)
    training.to_csv(folder / "training.csv", index=False)
    assert harden(folder, epsilon=2, out=folder).files
    changed(training, income="1,5").to_csv(folder / "training.csv", index=False)
    assert read_sheet(folder / "training.csv").numbers("income").max() < 1000
    result = CliRunner().invoke(app, ["harden", str(folder), "--epsilon", "2", "--out", f"{folder}/other"])
    assert (result.exit_code, (folder / "other").exists()) == (2, False)
    assert "decimal mark" in result.output


@pytest.mark.usefixtures("hardened")
def test_one_cell_cannot_change_the_code_page_of_the_other_rows(tmp_path):
    folder = write_target(tmp_path / "target", TRAINING)
    training = changed(
        TRAINING.assign(note="Genève"),
        note="mężczyzna żonaty Łódź Gdańsk Wrocław".encode("cp1250").decode("cp1252"),
    )
    training.to_csv(folder / "training.csv", index=False, encoding="cp1252")
    with pytest.raises(InputError, match="encoding"):
        harden(folder, epsilon=2, out=folder)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize(
    "values",
    [
        pytest.param([2**60 + 1, None], id="a gap among long codes"),
        pytest.param([datetime(2024, 3, 1), datetime(2024, 3, 1, 9)], id="a time among dates"),
    ],
)
def test_one_cell_does_not_change_how_the_others_are_spelt(tmp_path, suffix, values):
    def first_text(cells):
        path = tmp_path / f"rows.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.table({"code": cells}), path)
        else:
            path.write_text("".join(json.dumps({"code": cell}, default=str) + "\n" for cell in cells))
        return read_sheet(path).texts("code").iloc[0]

    assert first_text(values) == first_text(values[:1])


@pytest.mark.usefixtures("hardened")
def test_one_row_does_not_decide_whether_a_feature_holds_categories(tmp_path):
    """The graph treats `age` as a code, which a fraction in any real row overrules."""
    training, holdout = (rows.assign(age=rows.age.round() % 4) for rows in (TRAINING, HOLDOUT))
    encoder = ColumnTransformer(
        [("age", OneHotEncoder(handle_unknown="ignore"), ["age"])], remainder="passthrough"
    )
    features = training[NUMBERS].astype("f")
    written = []
    for name, rows in (("whole", training), ("fraction", changed(training, age=1.5))):
        folder = write_target(tmp_path / name, training, holdout)
        export(
            folder / "model.onnx",
            make_pipeline(encoder, LogisticRegression()).fit(features, training.y),
            features,
        )
        rows.to_csv(folder / "training.csv", index=False)
        written.append(harden(folder, epsilon=2, out=folder).files[folder / "target.yaml"])
    assert written[0] == written[1]


def test_one_label_does_not_rescale_a_regressor(hardened):
    training, holdout = (frame.assign(y=frame.age * 3 + frame.ratio) for frame in (TRAINING, HOLDOUT))
    files, rows = hardened(training, holdout)
    other_files, other_rows = hardened(changed(training, y=1e9), holdout)
    assert files == other_files
    assert len(rows ^ other_rows) == 2


def test_no_holdout_row_can_be_read_from_the_files_either(hardened):
    files, _ = hardened(TRAINING, changed(HOLDOUT, income=98_765_432, city="Hallstatt"))
    assert b"Hallstatt" not in files["target.yaml"]
    assert b"{feature: income, center: 50000.0, scale: 15000.0" in files["target.yaml"]


def test_without_a_holdout_nothing_is_written(tmp_path):
    folder = write_target(tmp_path / "target", TRAINING)
    (folder / "target.yaml").write_text(TARGET.replace("holdout: holdout.csv,", ""))
    result = CliRunner().invoke(app, ["harden", str(folder), "--epsilon", "2", "--out", f"{folder}/out"])
    assert (result.exit_code, (folder / "out").exists()) == (2, False)
    assert "Add `holdout`" in result.output


def test_nobody_in_the_training_file_reaches_the_model_through_the_holdout(tmp_path):
    folder = write_target(tmp_path / "target", TRAINING)
    TRAINING.assign(who=TRAINING.index).to_csv(folder / "training.csv", index=False)
    HOLDOUT.assign(who=HOLDOUT.index + len(TRAINING) - 5).to_csv(folder / "holdout.csv", index=False)
    (folder / "target.yaml").write_text(TARGET.replace("label: y", "label: y, person: who"))
    result = CliRunner().invoke(app, ["harden", str(folder), "--epsilon", "2", "--out", f"{folder}/out"])
    assert (result.exit_code, (folder / "out").exists()) == (2, False)
    assert "by person" in result.output


def test_epsilon_is_the_accountants_whatever_the_number_of_rows(monkeypatch):
    monkeypatch.setattr(dp_sgd, "STEPS", 20)
    accountant = dp_sgd.RDPAccountant()
    accountant.history = [(dp_sgd.noise_multiplier(3.0), 1 / 8, 20)]
    for count in (1, 10_001):  # one row gives empty batches
        inputs = np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)
        rows = EncodedRows(inputs, inputs[:, 0] > 0, np.arange(count))
        network = dp_sgd.train(rows, class_rates=np.ones(2), epsilon=3.0, seeds=iter(range(99)).__next__)
        assert network.epsilon == accountant.get_epsilon(1e-7, alphas=dp_sgd.ORDERS)
        assert 2.9 < network.epsilon <= 3
