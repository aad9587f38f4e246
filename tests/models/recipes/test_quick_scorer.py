import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

from auditor.models.recipes.fitting import fit_predictor
from auditor.models.recipes.quick_scorer import quick_scorer

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(4000, 4)).round(1).astype(np.float32)
MERIT = ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2] + RNG.normal(size=len(ROWS))


@pytest.mark.parametrize(
    ("classes", "params", "suits"),
    [
        (2, {}, True),
        (3, {"num_leaves": 64, "min_child_samples": 2}, True),
        (0, {"num_leaves": 32, "min_child_samples": 2}, True),
        (2, {"boosting_type": "dart"}, True),
        pytest.param(0, {"min_split_gain": 150}, True, id="some trees are one leaf"),
        (0, {"min_split_gain": 1e9}, False),
        (2, {"num_leaves": 65, "min_child_samples": 2}, False),
        (2, {"sigmoid": 1.5}, False),
        (2, {"zero_as_missing": True}, False),
        (0, {"linear_tree": True}, False),
        (0, {"objective": "poisson"}, False),
        (2, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}, False),
    ],
)
def test_answers_equal_lightgbms_own(classes, params, suits):
    estimator = (LGBMClassifier if classes else LGBMRegressor)(
        n_estimators=15, n_jobs=1, verbose=-1, **params
    )
    labels = np.digitize(MERIT, [0, 1][: classes - 1]) if classes else MERIT - MERIT.min()
    predict = fit_predictor(estimator, ROWS[:1000], labels[:1000], classes)
    assert bool(quick_scorer(estimator.booster_.model_to_string())) == suits
    own = estimator.predict_proba(ROWS) if classes else estimator.predict(ROWS)[:, None]
    np.testing.assert_allclose(predict(ROWS), own, rtol=1e-6)
