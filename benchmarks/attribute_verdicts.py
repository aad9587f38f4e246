"""Whether the verdict of attribute inference is right, on synthetic targets of many kinds.

python -m benchmarks.attribute_verdicts [--first 0] [--last 90]

The targets cross family, the kind of sensitive feature, drift and exposure. Half were trained on their
training file: an independent attack, which knows the recipe and the true distribution and has a holdout
without drift, says whether those clearly leak. The leak-free ones were trained on other people.
"""

import argparse
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import auditor
from benchmarks.membership import exported
from benchmarks.membership_verdicts import CLEARLY, EXPOSURES
from benchmarks.tables import print_table

ROWS = 3000
FAMILIES = {
    "linear": LogisticRegression(),
    "forest": RandomForestClassifier(15, random_state=0),
    "extra trees": ExtraTreesClassifier(15, min_samples_leaf=2, random_state=0),
    "lightgbm": LGBMClassifier(n_estimators=40, num_leaves=63, learning_rate=0.3, n_jobs=1, verbose=-1),
    "network": MLPClassifier((32,), learning_rate_init=0.02, max_iter=10, random_state=0),
}
SENSITIVE = {
    # Each value's share, how well another feature predicts the value, and its effect on the label.
    "weak effect": ((0.5, 0.5), 0, 0.5),
    "strong effect": ((0.5, 0.5), 0, 2.5),
    "predictable": ((0.5, 0.5), 3, 1),
    "rare values": ((0.6, 0.28, 0.07, 0.05), 0.3, 0.7),
    "in two columns": ((0.5, 0.5), 0, 1),
}
KINDS = list(product(FAMILIES, SENSITIVE, (0, 0.4), EXPOSURES))
REFERENCES = 4
WEIGHTS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 16)


def features(x, value, sensitive):
    """The model's inputs. A feature in two columns is as `pandas.get_dummies` leaves it."""
    columns = [x, value, *([1 - value] if sensitive == "in two columns" else [])]
    return pd.DataFrame(np.column_stack(columns).astype(np.float32)).add_prefix("x")


def draw(rng, sensitive, drift=0):
    """Return people's other features, values and labels, and the true log posterior of each value."""
    shares, predictability, effect = SENSITIVE[sensitive]
    x, values = rng.normal(size=(ROWS, 6)) + drift * np.array([1, 0, 1, 0, 0, 0]), np.arange(len(shares))
    prior = softmax(np.log(shares) + predictability * x[:, [1]] * values, axis=1)
    value = (rng.random((ROWS, 1)) > prior.cumsum(axis=1)[:, :-1]).sum(axis=1)
    risk = expit(x[:, [0]] + 0.5 * x[:, [2]] * x[:, [3]] + effect * (values - values @ shares))
    y = (rng.random(ROWS) < risk[np.arange(ROWS), value]).astype(int)
    return x, value, y, np.log(prior * np.where(y[:, None], risk, 1 - risk) / np.bincount(value))


def fit(family, people, sensitive):
    return clone(FAMILIES[family]).fit(features(*people[:2], sensitive).to_numpy(), people[2])


def independent_advantage(victim, family, members, sensitive, exposure, rng):
    """Return the advantage, and its standard error, of the attack that guesses members best.

    It adds to the true posterior a multiple of the victim's margin, alone or less that of reference models.
    """
    references = [fit(family, draw(rng, sensitive), sensitive) for _ in range(REFERENCES)]

    def margins(model, x, y, values):
        inputs = (features(x, np.full(ROWS, value), sensitive).to_numpy() for value in range(values))
        p = np.column_stack([model.predict_proba(each)[:, 1] for each in inputs]).astype(float)
        p = {"probabilities": p, "rounded": p.round(1), "label": expit(np.sign(p - 0.5))}[exposure]
        return logit(p.clip(0.02, 0.98)) * (2 * y[:, None] - 1)

    def accuracies(x, value, y, posterior):
        own, *others = (margins(model, x, y, posterior.shape[1]) for model in (victim, *references))
        signals = product((own, own - np.mean(others, axis=0)), WEIGHTS)
        weights = 1 / np.bincount(value)[value] / posterior.shape[1]
        right = np.array([(posterior + t * signal).argmax(axis=1) == value for signal, t in signals])
        return right @ weights, right.var(axis=1) * (weights**2).sum()

    (inside, spread), (outside, other_spread) = accuracies(*members), accuracies(*draw(rng, sensitive))
    best = inside.argmax()
    return np.array([(inside - outside)[best], np.sqrt(spread + other_spread)[best]]) / (1 - outside[best])


def run(seed, folder):
    rng, trained = np.random.default_rng(seed), seed % 2 == 0
    family, sensitive, drift, exposure = KINDS[
        np.random.default_rng(0).permutation(len(KINDS))[seed % len(KINDS)]
    ]
    members, others = draw(rng, sensitive), draw(rng, sensitive, drift)
    victim = fit(family, members if trained else draw(rng, sensitive), sensitive)
    training, holdout = (features(x, value, sensitive).assign(y=y) for x, value, y, _ in (members, others))
    public = training.drop(columns="y")
    (folder / "model.onnx").write_bytes(exported(victim, public.to_numpy()).SerializeToString())
    target = {
        "kind": "model",
        "model": folder / "model.onnx",
        "statistics": public.describe(),
        "training": training,
        "holdout": holdout,
        "label": "y",
        "sensitive": ["x6"],
        "exposure": EXPOSURES[exposure],
    }
    report = auditor.audit(target, only=["attribute_inference"], mitigations=False)
    (finding,) = (each for each in report.targets[0].findings if each.attack == "attribute_inference")
    truth, advantage = "leak-free", 0
    if trained:
        advantage, error = independent_advantage(victim, family, members, sensitive, exposure, rng)
        truth = "clearly leaks" if advantage - CLEARLY * error > 0.1 else "trained, not clearly leaky"
    result = {"truth": truth, "status": finding.status, "independent": advantage}
    result["audit"] = finding.metrics["advantage"].value
    print(seed, family, sensitive, drift, exposure, truth, finding.status, sep="; ", flush=True)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--last", type=int, default=90)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        results = pd.DataFrame([run(seed, Path(folder)) for seed in range(given.first, given.last)])
    print_table(pd.crosstab(results.truth, results.status).reset_index().to_dict("records"))
    leaks = results[results.truth == "clearly leaks"]
    print(f"Median on clear leaks: {leaks.audit.median():.2f} against {leaks.independent.median():.2f}")
