import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score, r2_score

from auditor.core.measurements import Metric, Point
from auditor.models.attacks.extraction.evaluation_set import EvaluationSet
from auditor.models.attacks.extraction.scoring import fewest_queries, queries_to_clone, score_copies
from auditor.models.attacks.extraction.tempest import tempest
from auditor.models.exposure import expose
from auditor.models.oracle import Answers, Oracle
from auditor.models.target import Exposure
from auditor.stats.intervals import class_agreement, rank_correlation, value_agreement
from tests.models.attacks.extraction.victims import STATISTICS, classifier, linear, real_rows


def test_agreement_matches_scikit_learn():
    rng = np.random.default_rng(0)
    truth, guess = rng.integers(4, size=(2, 200))
    guess[:120] = truth[:120]
    share, kappa = class_agreement(truth, guess, rng, 10)
    assert (share[0], kappa[0]) == pytest.approx(((truth == guess).mean(), cohen_kappa_score(truth, guess)))

    r2, concordance = value_agreement(truth * 1.0, guess + 0.5, rng, 10)
    apart = truth.var() + guess.var() + (truth.mean() - guess.mean() - 0.5) ** 2
    lin = 2 * np.cov(truth, guess, bias=True)[0, 1] / apart
    assert (r2[0], concordance[0]) == pytest.approx((r2_score(truth, guess + 0.5), lin))


def test_a_perfect_copy_of_many_classes_is_not_in_doubt():
    truth = np.arange(200) % 13
    assert np.quantile(class_agreement(truth, truth, np.random.default_rng(0), 1000)[1], 0.025) > 0.97


@pytest.mark.parametrize(("rows", "positive"), [(2000, 0.5), (200, 0.5), (200, 0.15), (200, 0.03)])
@pytest.mark.parametrize("output", ["probabilities", "label"])
def test_intervals_cover_the_true_kappa(rows, positive, output):
    """The truth is the mean of 60 real attackers on 20,000 rows; an audit sees five of them, and few rows."""
    rng, world = np.random.default_rng(0), real_rows(20_000)
    cut = np.quantile(linear(world), 1 - positive)
    victim = classifier(lambda rows: linear(rows) - cut)
    oracles = [Oracle(expose(victim, Exposure(output=output)), 32) for _ in range(60)]
    copies = tempest(oracles, STATISTICS, [32], rng, normalisations=["standard"])[32]
    truth, guesses = victim.answer(world).predictions, [copy(world).predictions for copy in copies]
    true_kappa = np.mean([class_agreement(truth, guess, rng, 0)[1] for guess in guesses])

    covered = []
    for _ in range(100):
        sample = rng.choice(len(world), rows, replace=False)
        attackers = [Answers(guesses[i][sample]) for i in rng.choice(60, 5, replace=False)]
        kappa = score_copies(attackers, EvaluationSet(sample, Answers(truth[sample]), None, False), rng, 1)[
            "kappa"
        ]
        covered.append(kappa.value is not None and kappa.low <= true_kappa <= kappa.high)
    print(f"covered in {np.mean(covered):.0%} of the audits")
    assert np.mean(covered) >= 0.9


def test_queries_to_clone_follows_the_curve_and_its_interval():
    kappas = {10: 0.5, 20: 0.87, 50: 0.92, 100: 0.97}
    curve = [Point(x=x, y=Metric(value=k, low=k - 0.05, high=k + 0.05)) for x, k in kappas.items()]
    assert queries_to_clone(curve) == Metric(value=50, low=10, high=100)
    assert queries_to_clone(curve[:1]) == Metric(low=10)
    assert fewest_queries([Metric(low=100), queries_to_clone(curve)]) == Metric(value=50, low=10, high=100)


def test_rank_correlation_matches_scipy():
    rng = np.random.default_rng(0)
    a = rng.integers(10, size=300) * 1.0
    b = a + rng.normal(0, 4, size=300).round()
    observed, *draws = rank_correlation(a, b, rng, 1000)
    assert observed == pytest.approx(spearmanr(a, b).statistic)
    again = [spearmanr(a[rows], b[rows]).statistic for rows in rng.integers(300, size=(200, 300))]
    assert np.std(draws) == pytest.approx(np.std(again), rel=0.25)
