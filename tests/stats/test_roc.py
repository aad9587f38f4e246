import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from auditor.stats.roc import roc_estimates

RATES = np.array([0.01])


def test_the_auc_is_scikit_learns_also_with_ties_and_weights():
    rng = np.random.default_rng(0)
    positive, weights = np.arange(1600) < 900, rng.uniform(1, 5, 1600)
    scores = rng.normal(positive, 1).round(1)
    auc, _ = roc_estimates(scores, positive, RATES, rng, weights=weights)
    assert auc.value == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))
    assert auc.metric().low < 0.76 < auc.metric().high  # the true figure, Φ(1/√2)


def test_a_constant_score_finds_as_many_members_as_non_members():
    auc, hit_rate = roc_estimates(np.ones(1000), np.arange(1000) < 500, RATES, np.random.default_rng(0))
    assert (auc.value, hit_rate.value) == (0.5, 0.01)


def test_intervals_hold_the_true_figures_with_unequal_weights():
    rng, positive = np.random.default_rng(0), np.arange(2000) < 1000
    truth, held = [norm.cdf(0.5**0.5), norm.sf(norm.isf(0.01) - 1)], []
    for _ in range(100):
        weights = rng.choice([1.0, 4.0], 2000)
        found = roc_estimates(rng.normal(positive, 1), positive, RATES, rng, weights=weights)
        held.append([e.metric().low <= true <= e.metric().high for e, true in zip(found, truth, strict=True)])
    assert np.mean(held, axis=0).min() >= 0.9


def test_one_side_alone_has_no_figure():
    auc, _ = roc_estimates(np.arange(5.0), np.ones(5, bool), RATES, np.random.default_rng(0))
    assert auc.metric().value is None
