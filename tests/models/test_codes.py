"""Numbers that a graph treats as codes are categories, whatever the statistics say."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from typer.testing import CliRunner

from auditor.cli import app
from tests.models.builders import export, graph, loaded

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "age": RNG.integers(20, 70, 600),
        "plan": RNG.choice([11, 25, 80], 600),
        "flag": 1 * (RNG.random(600) < 0.1),
    }
).astype("f")
Y = 1 * ((ROWS.plan == 25) ^ (RNG.random(600) < 0.1))


def categories(path, **keys):
    model = loaded(path, ROWS.describe(), **keys)
    return {feature.name: feature.categories for feature in model.statistics.features if feature.categories}


def encoded(path, encoder, rows=ROWS):
    columns = make_column_transformer((StandardScaler(), [0]), (encoder, [1, 2]))
    return export(path, make_pipeline(columns, LogisticRegression()).fit(rows, Y), rows)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()], ids=["one-hot", "ordinal"])
@pytest.mark.parametrize("rows", [ROWS.to_numpy(), ROWS.astype(int)], ids=["one tensor", "named inputs"])
def test_an_encoders_codes(tmp_path, encoder, rows):
    assert categories(encoded(tmp_path / "m.onnx", encoder, rows)) == {
        "plan": ("11", "25", "80"),
        "flag": ("0", "1"),
    }


def test_the_published_mean_gives_the_shares(tmp_path):
    model = loaded(encoded(tmp_path / "m.onnx", OneHotEncoder()), ROWS.describe())
    assert model.statistics.features[2].shares[1] == pytest.approx(ROWS.flag.mean(), abs=0.005)


@pytest.mark.filterwarnings("ignore")
def test_bins_are_no_codes(tmp_path):
    binned = KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")
    assert categories(encoded(tmp_path / "m.onnx", binned, ROWS.to_numpy())) == {}


def test_categorical_splits_list_some_codes_and_the_rows_the_rest(tmp_path):
    lightgbm, tools = pytest.importorskip("lightgbm"), pytest.importorskip("onnxmltools")
    fitted = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=2, verbose=-1, n_jobs=1)
    fitted.fit(ROWS.to_numpy(), Y, categorical_feature=[1])
    types = [("X", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    (tmp_path / "m.onnx").write_bytes(tools.convert_lightgbm(fitted, initial_types=types).SerializeToString())
    assert categories(tmp_path / "m.onnx", holdout=ROWS) == {"plan": ("11", "25", "80")}


def test_an_embeddings_rows(tmp_path):
    nodes = [
        ("Gather", "x column", "flag", {"axis": 1}),
        ("Cast", "flag", "index", {"to": 7}),
        ("Gather", "table index", "embedded"),
        ("Sigmoid", "embedded", "out"),
    ]
    assert categories(graph(tmp_path / "m.onnx", nodes, column=2, table=[[0.3], [1.7]])) == {
        "flag": ("0", "1")
    }


def test_init_and_stats_write_codes_as_categories(tmp_path):
    ROWS.astype(int).assign(label=Y, visitor=np.arange(600) // 2).to_csv(tmp_path / "rows.csv", index=False)
    encoded(tmp_path / "m.onnx", OneHotEncoder(), ROWS.to_numpy())

    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)))

    def written(folder):
        return set(pd.read_csv(tmp_path / folder / "statistics.csv").dropna(subset="category").feature)

    init = ["init", tmp_path / "m.onnx", "--data", tmp_path / "rows.csv", "--person", "Visitor"]
    assert "Who can reach this model?" in run(*init, "--out", tmp_path / "a").output
    assert written("a") == {"plan", "flag"}
    run(*init, "--categorical", "Age", "--threshold", "0.2", "--access", "file", "--out", tmp_path / "b")
    assert written("b") == {"age", "plan", "flag"}
    lines = (tmp_path / "b" / "target.yaml").read_text().splitlines()
    assert {"access: file", "output: {threshold: 0.2}", "person: visitor"} <= set(lines)
    run("stats", tmp_path / "rows.csv", "--categorical", "plan", "--out", tmp_path / "c")
    assert written("c") == {"plan"}
    for wrong in (["--threshold", "20"], ["--categorical", "plna"], ["--categorical", "label"]):
        assert run(*init, *wrong, "--out", tmp_path / "d").exit_code == 2
