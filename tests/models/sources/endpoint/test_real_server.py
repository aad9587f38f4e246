"""Behind a real MLServer, a model gets the findings of its ONNX file."""

import os
from pathlib import Path

import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import auditor
from benchmarks.servers import mlserver
from tests.models.builders import NUMBERS, export, people

ENVIRONMENT = os.environ.get("AUDITOR_TEST_MLSERVER")


@pytest.mark.skipif(not ENVIRONMENT, reason="AUDITOR_TEST_MLSERVER is not set")
def test_mlserver_gives_the_findings_of_the_file(tmp_path):
    training, holdout = people(400), people(400, 1)
    features = training.drop(columns="y").astype(dict.fromkeys(NUMBERS, "f") | {"city": object})
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    pipeline = make_pipeline(columns, RandomForestClassifier(10, random_state=0))
    pipeline.fit(features, training.y.to_numpy(str))
    statistics = people(seed=2).describe(include="all")
    target = {
        "kind": "model",
        "statistics": statistics,
        "training": training,
        "holdout": holdout,
        "label": "y",
    }

    def findings(**keys):
        policy = {"extends": "default", "attacker": {"queries": 20}}
        report = auditor.audit(target | keys, policy, mitigations=False, allow_endpoints=["127.0.0.1"])
        return report.targets[0].findings[:2]

    with mlserver(Path(ENVIRONMENT), pipeline, tmp_path) as url:
        # By default it answers with labels alone, as this target claims.
        served = findings(model={"url": url, "send_real_rows": True}, exposure={"output": "label"})
    filed = findings(model=export(tmp_path / "m.onnx", pipeline, features))
    assert served[0].facts["output"] == "probabilities"
    for remote, local, metric in zip(served, filed, ("kappa", "auc"), strict=True):
        assert local.metrics[metric].low <= remote.metrics[metric].value <= local.metrics[metric].high
