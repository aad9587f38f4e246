import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from auditor.stats.roc import roc_metrics

RATES = np.array([0.01])


def test_the_auc_is_scikit_learns_also_with_ties():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal(1, 1, 900).round(1), rng.normal(0, 1, 700).round(1)
    auc, _ = roc_metrics(positives, negatives, RATES, rng)
    assert auc.value == pytest.approx(roc_auc_score([1] * 900 + [0] * 700, np.r_[positives, negatives]))
    assert auc.low < 0.76 < auc.high  # the true figure, Φ(1/√2)


def test_a_constant_score_finds_as_many_members_as_non_members():
    auc, (hit_rate,) = roc_metrics(np.ones(500), np.ones(500), RATES, np.random.default_rng(0))
    assert (auc.value, hit_rate.value) == (0.5, 0.01)
