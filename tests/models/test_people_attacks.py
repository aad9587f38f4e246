"""Membership and attribute inference, on synthetic people."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

import auditor
from auditor.models.data.summary import statistics_of, to_csv

FEATURES = ["a", "b", "c", "group"]


def people(count, seed, shift=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(shift, 1, (count, 3)), columns=FEATURES[:3]).assign(
        group=rng.integers(2, size=count)
    )
    return frame.assign(y=(frame.a + frame.group + rng.normal(size=count) > 0.5).astype(int))


def findings(tmp_path, *, learnt, training, holdout, regress=False, **keys):
    if regress:
        learnt, training, holdout = (f.assign(y=f.y + f.b / 3) for f in (learnt, training, holdout))
    forest = (ExtraTreesRegressor if regress else ExtraTreesClassifier)(20, random_state=0).fit(
        learnt[FEATURES], learnt.y
    )
    (tmp_path / "statistics.csv").write_text(to_csv(statistics_of(people(500, 9), "y")))
    target = {
        "kind": "model",
        "model": forest.predict if regress else forest.predict_proba,
        "statistics": tmp_path / "statistics.csv",
        "training": training,
        "holdout": holdout,
        "label": "y",
        "sensitive": ["group"],
    }
    report = auditor.audit(target | keys, only=["membership", "attribute_inference"], mitigations=False)
    return report.targets[0].findings[1:]


@pytest.mark.parametrize("keys", [{}, {"regress": True}], ids=["probabilities", "regressor"])
def test_a_model_that_memorised_its_rows_is_caught(tmp_path, keys):
    members = people(800, 0)
    membership, attribute = findings(
        tmp_path, learnt=members, training=members, holdout=people(800, 1), **keys
    )
    assert (membership.status, attribute.status) == ("fail", "fail")
    assert membership.metrics["tpr_at_1pct_fpr"].value > 0.2


def test_labels_alone_still_give_members_away(tmp_path):
    members = people(800, 0)
    rows = {"learnt": members, "training": members, "holdout": people(800, 1)}
    membership, _ = findings(tmp_path, **rows, exposure={"output": "label"})
    assert membership.status == "fail"
    assert membership.metrics["auc"].value > membership.strategies["loss"].metrics["auc"].value + 0.05


def test_people_whom_the_model_never_saw_show_no_leak(tmp_path):
    membership, attribute = findings(
        tmp_path, learnt=people(800, 2), training=people(3000, 0), holdout=people(3000, 1)
    )
    assert (membership.status, attribute.status) == ("pass", "pass")
    assert membership.metrics["auc"].low < 0.5 < membership.metrics["auc"].high


def test_files_of_different_people_are_reported_as_that(tmp_path):
    membership, _ = findings(
        tmp_path, learnt=people(800, 2), training=people(800, 0), holdout=people(800, 1, 0.5)
    )
    assert membership.status == "inconclusive"
    assert "differ in distribution" in membership.doubt


def test_too_few_rows_decide_nothing(tmp_path):
    found = findings(tmp_path, learnt=people(800, 2), training=people(25, 0), holdout=people(800, 1))
    assert [finding.status for finding in found] == ["inconclusive", "inconclusive"]
