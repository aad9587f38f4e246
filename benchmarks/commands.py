"""The commands as users run them, each in a fresh process, and whether a printed plan holds when followed.

python -m benchmarks.commands --data FOLDER [--only commands gate] [--out DIR]
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks.exports import AUDITOR
from benchmarks.processes import measured
from benchmarks.tables import print_table

SAMPLES = Path(__file__).parents[1] / "sample_targets"
LENDING = SAMPLES / "lending"
SUBSTITUTES = 20
"""The gate's at its full budget: five attackers, each with adaptive, data_free and two TEMPEST networks."""
THROUGH_ART = f"""
import sys, numpy as np
from auditor.core.kinds import Settings
from auditor.models.attacks.extraction.network import EPOCHS, LEARNING_RATE
from auditor.models.attacks.extraction.tempest import generate
from auditor.models.data.encoding import encoding
from auditor.targets import read_target
from benchmarks.knockoff import knockoff
target = read_target(sys.argv[1])
with target.kind.load(target.spec, Settings()) as model:
    for seed in range({SUBSTITUTES}):
        rows = generate(model.statistics, "gen_var", 1000, np.random.default_rng(seed))
        encode = encoding(model.statistics.features)
        next(knockoff(model.victim, rows, encode, LEARNING_RATE, [EPOCHS], seed))(model.holdout.rows)
"""
THROUGH_API = "import sys, auditor; auditor.audit(sys.argv[1], mitigations=False)"


def timed(name: str, command: list[str | Path]) -> dict[str, object]:
    seconds, memory = measured(command)
    return {"Command": name, "Seconds": seconds, "Peak GB": memory / 1e9}


def commands(_data: Path, out: Path) -> None:
    rows = LENDING / "holdout.csv"
    listed = {
        "--help": ["--help"],
        "stats": ["stats", rows, "--out", out / "statistics.csv"],
        "init": ["init", LENDING / "model.onnx", "--data", rows, "--out", out / "draft"],
        "check": ["check", LENDING],
        "harden": ["harden", LENDING, "--epsilon", "3", "--out", out / "private"],
        "demo": ["demo", "--out", out / "demo"],
        "render": ["render", out / "demo/report.json"],
    }
    print_table([timed(f"auditor {name}", [*AUDITOR, *arguments]) for name, arguments in listed.items()])


def gate(_data: Path, out: Path) -> None:
    run = [*AUDITOR, "run", LENDING, "--format", "json", "--no-mitigations", "--out", out / "gate"]
    listed = {
        "The gate: all attacks, JSON only": run,
        "The same through `auditor.audit`": [sys.executable, "-c", THROUGH_API, LENDING],
        f"ART, {SUBSTITUTES} substitutes": [sys.executable, "-c", THROUGH_ART, LENDING],
    }
    print_table([timed(name, command) for name, command in listed.items()])


if __name__ == "__main__":
    parts = {"commands": commands, "gate": gate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the targets and reports")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.only:
            parts[part](given.data, given.out or Path(scratch))
