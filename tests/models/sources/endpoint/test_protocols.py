"""Each protocol's requests and replies give the model's own answers, and all that a client can ask for."""

import numpy as np
import pytest
from typer.testing import CliRunner

from auditor import InputError
from auditor.cli import app
from tests.models.builders import CENTER, NUMBERS, SCALE, SCALED, answers, labels, people
from tests.models.sources.endpoint.servers import CLASSES, MLFLOW, V1, V2, probabilities

HOLDOUT = people(300, 1)
TRUTH = probabilities(HOLDOUT)
REAL = {"endpoint": {"send_real_rows": True}, "holdout": HOLDOUT, "label": "y"}
COLUMNS = [{"name": name, "datatype": "FP64", "shape": [-1]} for name in NUMBERS]


def assert_right(model):
    assert np.allclose(answers(model, HOLDOUT).probabilities, TRUTH, atol=1e-5)
    assert labels(model, HOLDOUT) == CLASSES[TRUTH.argmax(axis=1)].tolist()
    assert model.doubt is None


@pytest.mark.parametrize("path", [V2, V1, MLFLOW])
def test_a_server_without_metadata(server, path):
    assert_right(server.loaded(path, **REAL))


@pytest.mark.parametrize(
    "predictions",
    [
        lambda scores, _: scores[:, 1].tolist(),
        lambda scores, _: [{"yes": yes, "no": no} for no, yes in scores.tolist()],
        lambda scores, named: [
            {"label": n, "scores": s} for n, s in zip(named, scores.tolist(), strict=True)
        ],
        lambda scores, named: {"label": named, "scores": [{"no": a, "yes": b} for a, b in scores.tolist()]},
        lambda scores, named: {"label": named, "confidence": scores.max(axis=1).tolist()},
    ],
    ids=["one number", "by class", "records", "maps", "confidence"],
)
def test_shapes_of_predictions(server, predictions):
    server.predictions = lambda scores, named, _body: predictions(scores, named)
    model = server.loaded(MLFLOW, **REAL)
    yes = answers(model, HOLDOUT).probabilities[:, model.victim.api.classes.index("yes")]
    assert np.allclose(yes, TRUTH[:, 1])


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        (V2, lambda body: len(body["inputs"]) == 1),
        (V1, lambda body: isinstance(body["instances"][0], dict)),
        (MLFLOW, lambda body: "inputs" in body),
    ],
)
def test_a_server_that_takes_the_other_layout(server, path, wanted):
    server.fault = lambda handler: not wanted(handler.body) and handler.reply({"error": "shape"}, 400)
    assert_right(server.loaded(path, **REAL))


def test_open_inference_metadata_sets_names_types_and_the_batch(server):
    server.metadata = {
        "/v2/models/credit": {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]},
        "/v2/models/credit/config": {"max_batch_size": 40},
    }
    inputs = []
    server.fault = lambda handler: inputs.extend(handler.body["inputs"])
    server.model = lambda rows: probabilities(rows * SCALE + CENTER)
    assert_right(server.loaded(inputs=SCALED, **REAL))
    assert {(each["name"], each["datatype"]) for each in inputs} == {("x", "FP32")}
    assert max(map(len, server.batches)) == 40


def test_a_tensorflow_signature(server):
    column = {"dtype": "DT_DOUBLE", "tensor_shape": {"dim": [{"size": "-1"}]}}
    signature = {"serving_default": {"inputs": dict.fromkeys(NUMBERS, column)}}
    metadata = {"model_spec": {"version": "12"}, "metadata": {"signature_def": {"signature_def": signature}}}
    server.metadata = {"/v1/models/credit/metadata": metadata}
    model = server.loaded(V1, statistics=HOLDOUT.describe(include="all"), **REAL)
    assert_right(model)
    assert list(server.rows) == NUMBERS
    assert model.remote.facts["model_version"] == "12"


def test_text_and_missing_values_are_sent_as_such(server):
    server.model = lambda rows: probabilities(rows.fillna({"age": 40}))
    holdout = HOLDOUT.assign(age=HOLDOUT.age.where(HOLDOUT.index % 3 > 0))
    model = server.loaded(**REAL | {"holdout": holdout, "statistics": HOLDOUT.describe(include="all")})
    assert len(model.holdout.rows) == 300
    assert set(server.rows.city) == {"Graz", "Linz", "Wien"}
    assert server.rows.age.isna().any()


@pytest.mark.parametrize("claim", [{"exposure": {"output": "label"}}, {"output": {"kind": "label"}}])
@pytest.mark.parametrize("path", [V2, MLFLOW])
def test_probabilities_on_request_count_whatever_the_target_claims(server, path, claim):
    server.predictions = lambda scores, named, body: scores.tolist() if "params" in body else named
    model = server.loaded(path, **REAL, **claim)
    assert_right(model)
    assert "any client of the endpoint can get probabilities" in model.warnings[0]


def test_a_server_that_gives_labels_alone(server):
    server.outputs = {"predict"}
    model = server.loaded(exposure={"output": "label"})
    assert (model.victim.api.output, model.warnings, model.incomplete) == ("label", (), {})
    noise = {"output": "label", "boundary_noise": {"epsilon": 1, "zone": 0.1}}
    assert list(server.loaded(exposure=noise).incomplete) == ["extraction"]
    with pytest.raises(InputError, match="labels alone"):
        server.loaded(exposure={"output": "probabilities"})


def test_rounding_is_measured(server):
    assert "gives more" in server.loaded(exposure={"decimals": 2}).warnings[0]
    server.model = lambda rows: probabilities(rows).round(2)
    for claimed, warnings in ((1, 1), (2, 0), (None, 0)):
        model = server.loaded(exposure={"decimals": claimed})
        assert (model.victim.api.decimals, len(model.warnings)) == (2, warnings)


@pytest.mark.parametrize(
    "metadata", [{}, {"/v2/models/credit": {"inputs": COLUMNS}}], ids=["bare", "metadata"]
)
def test_init_drafts_a_target_that_checks(server, tmp_path, monkeypatch, metadata):
    server.metadata, url = metadata, f"http://{server.host}{V2}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCORING_TOKEN", "abc")
    HOLDOUT.to_csv("rows.csv", index=False)
    drafted = CliRunner().invoke(app, ["init", url, "--data", "rows.csv", "--token-env", "SCORING_TOKEN"])
    assert f"--allow-endpoint {server.host}" in drafted.output
    assert server.batches == []
    checked = CliRunner().invoke(app, ["check", "target.yaml", "--allow-endpoint", server.host])
    assert "credit: valid\n" in checked.output
    assert "at most 50,000 rows in 1,195 requests, or 30,000 rows with --no-mitigations" in checked.output
    assert f"This check sent {len(server.rows)}." in checked.output
    assert len(server.rows) < 25
    assert list(server.rows) == NUMBERS + ["city"] * (not metadata)
    assert {headers["Authorization"] for headers in server.requests} == {"Bearer abc"}


def test_columns_in_another_order_than_the_server_expects(server):
    server.model = lambda rows: probabilities(rows.rename(columns={"age": "ratio", "ratio": "age"}))
    assert "'age' and 'ratio' swapped" in server.loaded(V1, **REAL).doubt


@pytest.mark.parametrize("rows", [REAL, {}], ids=["by the rows", "by the bounds"])
@pytest.mark.parametrize("path", [V2, V1, MLFLOW])
def test_a_server_that_takes_only_integers_for_a_field(server, path, rows):
    def strict(handler):
        records = handler.body.get("instances") or handler.body.get("dataframe_split", {}).get("data")
        ages = [row[0] for row in records if isinstance(row, list)] if records else handler.rows.age.tolist()
        return {type(age) for age in ages} != {int} and handler.reply({}, 400)

    server.fault = strict
    model = server.loaded(path, **rows)
    assert [feature.integer for feature in model.statistics.features] == [True, False, False]
    assert np.allclose(answers(model, HOLDOUT).probabilities, TRUTH)
