"""CPU time and peak memory of a whole audit of a LightGBM model, as its synthetic files grow.

python -m benchmarks.membership_scale [--rows 20000 200000] [--features 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks.membership import exported
from benchmarks.tables import print_table

TARGET = """\
kind: model
model: model.onnx
statistics: statistics.csv
training: training.parquet
holdout: holdout.parquet
label: y
sensitive: [x1]
"""


def write_target(folder, rows, features):
    """Both files have `rows` rows."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2 * rows, features), np.float32)
    x[:, 1] = x[:, 1] > 0
    y = (x[:, :6].sum(axis=1) + 2 * rng.normal(size=len(x)) > 4).astype(int)
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(x[:rows], y[:rows])
    frame = pd.DataFrame(x).add_prefix("x")
    frame[:5000].describe().to_csv(folder / "statistics.csv")
    frame.assign(y=y)[:rows].to_parquet(folder / "training.parquet")
    frame.assign(y=y)[rows:].to_parquet(folder / "holdout.parquet")
    (folder / "model.onnx").write_bytes(exported(model, x).SerializeToString())
    (folder / "target.yaml").write_text(TARGET)


def measure(rows, features):
    with tempfile.TemporaryDirectory() as folder:
        write_target(Path(folder), rows, features)
        options = ["--no-mitigations", "--format", "json", "--out", Path(folder, "report")]
        audit = subprocess.Popen([sys.executable, "-m", "auditor", "run", folder, *options])
        usage = os.wait4(audit.pid, 0)[2]
    return {"rows a file": rows, "CPU s": usage.ru_utime + usage.ru_stime, "GB": usage.ru_maxrss / 1e6}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--features", type=int, default=100)
    given = parser.parse_args()
    print_table([measure(rows, given.features) for rows in given.rows])
