import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import auditor
from auditor.core.kinds import Settings
from auditor.models.attacks.extraction import EXTRACTION
from auditor.models.load import with_onnx
from auditor.models.overview import overview
from tests.models.builders import figures, graph, loaded, logistic, people

POLICY = {"extends": "default", "attacker": {"queries": 20}}


@pytest.mark.parametrize(
    ("access", "verdict", "status"),
    [("internal", "pass", "advisory"), ("api", "fail", "fail"), ("file", "pass", "not_tested")],
)
def test_copying_blocks_only_where_outsiders_can_query(tmp_path, access, verdict, status):
    target = {"kind": "model", "model": logistic(tmp_path / "m.onnx", scaler=True), "statistics": figures()}
    report = auditor.audit(target | {"access": access}, POLICY, mitigations=False)
    assert report.verdict == verdict
    assert {each.attack: each.status for each in report.targets[0].findings}["extraction"] == status


def test_exposure_protects_nothing_from_one_who_holds_the_file(tmp_path):
    path, exposure = logistic(tmp_path / "m.onnx", scaler=True), {"output": "label", "query_limit": 5}
    model = loaded(path, access="file", exposure=exposure)
    assert (model.victim.api.output, model.exposure.query_limit) == ("probabilities", None)
    assert "`exposure` is left out" in model.warnings[0]
    assert not EXTRACTION.run(model, Settings())[0].applies


@pytest.mark.parametrize(
    ("last", "hidden"),
    [(("Identity", "p", "out"), False), (("Greater", "p half", "out"), True), (("Floor", "z", "out"), True)],
)
def test_a_limit_inside_the_file_gives_no_pass_against_its_holder(tmp_path, last, hidden):
    nodes = [("MatMul", "x w", "z"), ("Sigmoid", "z", "p"), last]
    path = graph(tmp_path / "m.onnx", nodes, w=[[0.1], [-8e-5], [0]], half=0.5)
    assert ("membership" in loaded(path, access="file").incomplete) == hidden
    assert not loaded(path).incomplete
    assert bool(with_onnx(loaded(path, access="file"), path.read_bytes()).incomplete) == hidden


def test_file_access_needs_the_file():
    with pytest.raises(ValidationError, match="name that ONNX file"):
        loaded(lambda rows: rows.age, access="file")


def test_the_overview_shows_the_threshold_and_the_quality_at_it(tmp_path):
    from sklearn.metrics import recall_score, roc_auc_score

    path, rows = logistic(tmp_path / "m.onnx", scaler=True, bias=-6.0), people()
    usual, stated = (
        loaded(path, holdout=rows, label="y", output=output) for output in ({}, {"threshold": 0.01})
    )
    assert any("threshold of one half" in warning for warning in overview(usual).warnings)
    shown, scores = overview(stated), stated.bare.answer(stated.holdout.rows).probabilities[:, 1]
    assert not shown.warnings
    assert pd.Series(shown.facts)[
        ["decision_threshold", "model_auc", "model_recall"]
    ].tolist() == pytest.approx(
        [
            0.01,
            roc_auc_score(stated.holdout.labels, scores),
            recall_score(stated.holdout.labels, np.greater(scores, 0.01)),
        ],
        abs=1e-5,
    )
