"""Whether the membership verdict is right, on synthetic targets of many kinds.

python -m benchmarks.membership_verdicts [--first 0] [--last 210] [--results FILE]

The targets cross family, class balance, rows a person, drift and exposure. Some were trained on their
training file: an independent LiRA, which knows the recipe and has a holdout without drift, says whether those
clearly leak. The leak-free ones were trained on other people. Each result is appended to FILE, and a later
run resumes there.
"""

import argparse
import json
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import auditor
from benchmarks.membership import exported
from benchmarks.tables import print_table

FEATURES = [f"x{at}" for at in range(8)]
FAMILIES = {
    "linear": lambda rng: LogisticRegression(),
    "forest": lambda rng: RandomForestClassifier(15, min_samples_leaf=rng.choice([1, 4, 15]), random_state=0),
    "lightgbm": lambda rng: LGBMClassifier(
        n_estimators=30, num_leaves=rng.choice([8, 31, 63]), n_jobs=1, verbose=-1
    ),
    "xgboost": lambda rng: XGBClassifier(n_estimators=30, max_depth=rng.choice([3, 5, 7]), n_jobs=1),
    "network": lambda rng: MLPClassifier(
        (rng.choice([8, 64]),), learning_rate_init=0.02, max_iter=10, random_state=0
    ),
}
EXPOSURES = {"probabilities": {}, "rounded": {"decimals": 1}, "label": {"output": "label"}}
KINDS = list(product(FAMILIES, (0.5, 0.08), (1, 4), ("none", "features", "labels"), EXPOSURES))
ROLES = [("trained", 3000)] * 4 + [("leak-free", 3000)] * 2 + [("leak-free", 10_000)]
"""Targets take these in turn: whether the model saw the training file, and the rows in each file."""
SHADOWS = 12
CLEARLY = 2.5
"""Standard errors by which the independent attack must be past a limit."""


def draw(rng, rows, positives, rows_each, drift="none"):
    """People whose rows share five features and most of their label's noise."""
    person = np.arange(rows) // rows_each
    x = np.column_stack([rng.normal(size=(rows, 5))[person], rng.normal(size=(rows, 3))])
    x += 0.4 * (drift == "features") * np.array([1, 0, 1, 0, 0, 1, 0, 0])
    noise = (0.8 * rng.normal(size=rows)[person] + 0.6 * rng.normal(size=rows)) * (
        2 if drift == "labels" else 1.2
    )
    risk = x[:, 0] + 0.7 * x[:, 5] + 0.5 * x[:, 1] * x[:, 2] + noise
    frame = pd.DataFrame(x.astype(np.float32), columns=FEATURES)
    return frame.assign(
        y=(risk > (0 if positives == 0.5 else 2.5)).astype(int), id=person + rng.integers(10**12)
    )


def independent_attack(estimator, members, others, exposure, rng):
    """Whether plain online LiRA, scored by person, is clearly past a limit of the default policy."""
    pool = pd.concat([members, others], ignore_index=True)
    x, y, person = pool[FEATURES].to_numpy(), pool.y.to_numpy(), pd.factorize(pool.id)[0]

    def signal(model):
        p = model.predict_proba(x)[:, 1].astype(float)
        p = {"probabilities": p, "rounded": p.round(1), "label": expit(np.sign(p - 0.5))}[exposure]
        return logit(p.clip(1e-3, 1 - 1e-3)) * (2 * y - 1)

    halves = [(rng.permutation(person.max() + 1) % 2 == 0)[person] for _ in range(SHADOWS // 2)]
    seen = np.array(halves + [~half for half in halves])
    signals = np.array([signal(clone(estimator).fit(x[rows], y[rows])) for rows in seen])
    inside, outside = (np.ma.array(signals, mask=mask) for mask in (~seen, seen))
    variance = (inside.var(axis=0) + outside.var(axis=0)) / 2
    own = signal(estimator)
    ratio = ((own - outside.mean(axis=0)) ** 2 - (own - inside.mean(axis=0)) ** 2) / (
        variance + variance.mean()
    )
    rows = pd.DataFrame({"score": ratio.filled(0), "member": pool.index < len(members), "y": y, "id": person})

    def past(group, limit):
        people = group.groupby("id").agg(score=("score", "sum"), member=("member", "first"))
        error = np.sqrt(sum(1 / people.member.value_counts()) / 12)
        return people, roc_auc_score(people.member, people.score) - CLEARLY * error > limit

    everyone, breach = past(rows, 0.6)
    alarms, hits, _ = roc_curve(everyone.member, everyone.score)
    # The threshold is as uncertain as the count of false positives.
    found = np.interp(0.01 - CLEARLY * np.sqrt(0.01 / (~everyone.member).sum()), alarms, hits)
    return bool(breach or found > 0.05 or any(past(group, 0.65)[1] for _, group in rows.groupby("y")))


def run(seed, folder):
    rng = np.random.default_rng(seed)
    family, positives, rows_each, drift, exposure = KINDS[
        np.random.default_rng(0).permutation(len(KINDS))[seed % len(KINDS)]
    ]
    role, size = ROLES[seed % len(ROLES)]
    members, fresh = (draw(rng, size, positives, rows_each) for _ in range(2))
    learnt = members if role == "trained" else fresh
    estimator = FAMILIES[family](rng).fit(learnt[FEATURES].to_numpy(), learnt.y)
    (folder / "model.onnx").write_bytes(exported(estimator, learnt[FEATURES].to_numpy()).SerializeToString())
    black_box = seed % 5 == 0
    target = {
        "kind": "model",
        "model": (lambda rows: estimator.predict_proba(rows.to_numpy()))
        if black_box
        else folder / "model.onnx",
        "statistics": fresh[FEATURES].describe(),
        "training": members,
        "holdout": draw(rng, size, positives, rows_each, drift),
        "label": "y",
        "person": "id",
        "exposure": EXPOSURES[exposure],
    }
    start = time.process_time()
    report = auditor.audit(target, only=["membership"], mitigations=False)
    seconds = time.process_time() - start
    (finding,) = (each for each in report.targets[0].findings if each.attack == "membership")
    if role == "trained":
        role = (
            "clearly leaks"
            if independent_attack(estimator, members, fresh, exposure, rng)
            else "trained, not clearly leaky"
        )
    check = finding.checks[0]
    why = finding.doubt or finding.incomplete or f"{check.rule.metric} {check.strategy} {check.measured}"
    kind = {
        "family": family,
        "positives": positives,
        "rows each": rows_each,
        "drift": drift,
        "exposure": exposure,
    }
    return {
        "seed": seed,
        "truth": role,
        "rows": size,
        "status": finding.status,
        **kind,
        "black box": black_box,
        "CPU s": round(seconds, 1),
        "why": why,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--last", type=int, default=210)
    parser.add_argument("--results", type=Path, default=Path("membership_verdicts.jsonl"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    given.results.touch()
    done = {json.loads(line)["seed"] for line in given.results.read_text().splitlines()}
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder, given.results.open("a") as file:
        for seed in sorted(set(range(given.first, given.last)) - done):
            print(json.dumps(run(seed, Path(folder))), file=file, flush=True)
    results = pd.read_json(given.results, lines=True)
    print_table(pd.crosstab([results.truth, results.rows], results.status).reset_index().to_dict("records"))
