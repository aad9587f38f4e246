"""Run SACRO-ML's online LiRA on a pickled victim. It needs only an environment that has sacroml 2.0.

python benchmarks/sacroml_lira.py VICTIM.pickle RESULT.json
"""

import json
import logging
import pickle
import sys
import tempfile
import time
import warnings
from pathlib import Path

from sacroml.attacks.likelihood_attack import LIRAAttack
from sacroml.attacks.target import Target

SHADOWS = 100


def attack(estimator, members, member_labels, others, other_labels):
    target = Target(
        model=estimator, X_train=members, y_train=member_labels, X_test=others, y_test=other_labels
    )
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        lira = LIRAAttack(folder, write_report=False, n_shadow_models=SHADOWS, mode="online-carlini")
        lira.attack(target)
        seconds = time.process_time() - start
    (metrics,) = lira.attack_metrics
    return {
        "auc": metrics["AUC"],
        "fpr": list(metrics["fpr"]),
        "tpr": list(metrics["tpr"]),
        "seconds": seconds,
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    victim, result = map(Path, sys.argv[1:])
    result.write_text(json.dumps(attack(*pickle.loads(victim.read_bytes()))))
