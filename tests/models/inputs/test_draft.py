import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from auditor.core.documents import read_document
from auditor.core.errors import InputError
from auditor.core.files import write_files
from auditor.core.kinds import Settings
from auditor.models.draft import DraftOptions, draft
from auditor.models.load import load
from auditor.models.target import ModelTarget
from tests.models.builders import NUMBERS, export, labels, logistic, people


def drafted(folder, model, label=None, **frames):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}: #1.csv", index=False)
    files = {name: folder / f"{name}: #1.csv" for name in frames}
    write_files(draft(model, DraftOptions(**files, label=label), folder / "audit"), overwrite=False)
    with load(read_document(folder / "audit" / "target.yaml").parse(ModelTarget), Settings()) as result:
        return result


def test_german_credit_as_a_pipeline_needs_no_edit(tmp_path, shared):
    rows = pd.read_csv(shared / "data" / "german_credit.csv")
    features = rows.drop(columns="label")
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")(features)),
        (StandardScaler(), make_column_selector(dtype_include="number")(features)),
    )
    original = make_pipeline(columns, LogisticRegression()).fit(features, rows.label.to_numpy(str))
    model = drafted(tmp_path, export(tmp_path / "m.onnx", original, features), data=rows)
    assert labels(model, rows) == original.predict(features).tolist()
    assert (model.target.label, model.training, model.doubt) == ("label", None, None)


def test_one_tensor_leaves_out_the_key_and_takes_the_last_column_as_label(tmp_path):
    training, holdout = (people(seed=s).drop(columns="city").rename(columns={"y": "true"}) for s in (0, 1))
    training.insert(0, "customer_id", training.index)
    model = drafted(tmp_path, logistic(tmp_path / "m.onnx", scaler=True), training=training, holdout=holdout)
    assert [feature.name for feature in model.statistics.features] == NUMBERS
    assert (model.target.label, model.sensitive, model.doubt) == ("true", ("age",), None)
    assert 'label: "true"  # guess' in (tmp_path / "audit" / "target.yaml").read_text()


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_made_outside_the_model(tmp_path, drop_first):
    rows = people().drop(columns="income").replace({"Linz": "a, {b}: 'c'"})
    features = pd.get_dummies(rows.drop(columns="y"), drop_first=drop_first).to_numpy(np.float32)
    original = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, rows.y.to_numpy(str))
    model = drafted(tmp_path, export(tmp_path / "m.onnx", original, features), label="y", data=rows)
    assert labels(model, rows) == original.predict(features).tolist()


def test_without_data_the_figures_are_left_to_fill_in(tmp_path):
    model = drafted(tmp_path, logistic(tmp_path / "m.onnx", scaler=True))
    assert [(f.name, f.mean) for f in model.statistics.features] == [(f"x_{n}", None) for n in (1, 2, 3)]
    assert model.doubt


def test_a_table_of_another_width(tmp_path):
    with pytest.raises(InputError, match="takes 3 columns"):
        drafted(tmp_path, logistic(tmp_path / "m.onnx"), data=people()[["age", "y"]], label="y")
