"""Membership inference beside ART's black-box attacks, and its false alarms.

python -m benchmarks.membership --data FOLDER [--seeds 3] [--trials 100]
"""

import argparse
import statistics
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from art.attacks.inference.membership_inference import MembershipInferenceBlackBox
from art.estimators.classification import SklearnClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier

from auditor.core.kinds import Settings
from auditor.models.attacks.attribute_inference import ATTRIBUTE_INFERENCE
from auditor.models.attacks.membership import MEMBERSHIP
from auditor.models.data.encoding import encoding
from auditor.models.data.summary import statistics_of
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Api, Victim
from benchmarks.frames import to_rows
from benchmarks.tables import print_table

MEMBERS = {"adult": 2500, "german_credit": 500}
VICTIMS = {
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "network": lambda seed: MLPClassifier((128, 64), max_iter=150, alpha=1e-5, tol=0, random_state=seed),
}


def trained(frame, family, seed, learnt, members, others):
    """The target, and the victim with the encoded rows as ART takes them."""
    published = statistics_of(frame, "label")
    rows, labels = to_rows(frame, published), pd.factorize(frame["label"])[0]
    encode = encoding(published.features)
    classifier = VICTIMS[family](seed).fit(encode(rows[learnt]).astype(float), labels[learnt])

    def answer(queries):
        probabilities = classifier.predict_proba(encode(queries).astype(float))
        return Answers(probabilities.argmax(axis=1), probabilities)

    victim = Victim(Api("probabilities", ("0", "1")), answer)
    training, holdout = (Examples(rows[part], labels[part]) for part in (members, others))
    model = Model(
        statistics=published,
        victim=victim,
        bare=victim,
        training=training,
        holdout=holdout,
        sensitive=("age",),
    )
    return model, classifier, [(encode(e.rows), e.labels) for e in (training, holdout)]


def arts_best(classifier, groups, seed):
    """Each figure is the best of ART's attack models, each half teaching in turn."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    figures = []
    for learner in ("nn", "rf", "gb", "lr"):
        truth, scores = [], []
        for known in (0, 1):
            attack = MembershipInferenceBlackBox(SklearnClassifier(classifier), attack_model_type=learner)
            attack.fit(*(part[known::2] for group in groups for part in group))
            for is_member, (x, y) in zip((1, 0), groups, strict=True):
                found = attack.infer(x[1 - known :: 2], y[1 - known :: 2], probabilities=True)[:, -1]
                truth += [is_member] * len(found)
                scores += list(found)
        alarms, hits, _ = roc_curve(truth, scores)
        figures.append((roc_auc_score(truth, scores), np.interp(0.01, alarms, hits)))
    return np.max(figures, axis=0)


def compare(data, seeds):
    table = []
    for (name, size), family in product(MEMBERS.items(), VICTIMS):
        runs = []
        for seed in range(seeds):
            frame = pd.read_csv(data / f"{name}.csv").sample(2 * size, random_state=100 + seed)
            model, classifier, groups = trained(frame, family, seed, *[slice(size)] * 2, slice(size, None))
            start = time.process_time()
            ours = MEMBERSHIP.run(model, Settings(seed=seed))[0].metrics
            middle = time.process_time()
            auc, rate = arts_best(classifier, groups, seed)
            times = middle - start, time.process_time() - middle
            runs.append((ours["auc"].value, auc, ours["tpr_at_1pct_fpr"].value, rate, *times))
        columns = ("AUC", "ART's AUC", "TPR", "ART's TPR", "CPU s", "ART's CPU s")
        table.append(
            {"data": name, "victim": family, **dict(zip(columns, np.mean(runs, axis=0), strict=True))}
        )
    print_table(table)
    print(
        f"Median ratio of TPR at 1% FPR: {statistics.median(r['TPR'] / r[columns[3]] for r in table):.1f}\n"
    )


def false_alarms(data, trials):
    """The victim has seen neither the members nor the non-members."""
    adult, holds, fails = pd.read_csv(data / "adult.csv"), 0, 0
    for seed in range(trials):
        frame = adult.sample(1300, random_state=seed)
        model, *_ = trained(frame, "forest", seed, slice(500), slice(500, 900), slice(900, None))
        auc = MEMBERSHIP.run(model, Settings(seed=seed))[0].metrics["auc"]
        holds += auc.low <= 0.5 <= auc.high
        fails += ATTRIBUTE_INFERENCE.run(model, Settings(seed=seed))[0].metrics["advantage"].low > 0
    print_table([{"trials": trials, "AUC interval holds 0.5": holds, "attribute interval excludes 0": fails}])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    compare(arguments.data, arguments.seeds)
    false_alarms(arguments.data, arguments.trials)
