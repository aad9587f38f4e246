"""Wall time of the commands as users run them, each in a fresh process.

python -m benchmarks.commands --data FOLDER [--only samples sizes] [--out DIR]
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks.exports import AUDITOR, model_target
from benchmarks.processes import measured
from benchmarks.synthetic import Shape, write_target
from benchmarks.tables import print_table

Command = list[str | Path]
SAMPLES = Path(__file__).parents[1] / "sample_targets"
LENDING = SAMPLES / "lending"
THROUGH_API = "import sys, auditor; auditor.audit(sys.argv[1], mitigations=False)"


def timed(name: str, command: Command) -> dict[str, object]:
    seconds, memory = measured(command)
    return {"Command": name, "Seconds": seconds, "Peak GB": memory / 1e9}


def samples(_data: Path, out: Path) -> None:
    run = [*AUDITOR, "run", LENDING, "--format", "json", "--out", out / "gate"]
    listed = {
        "--help": [*AUDITOR, "--help"],
        "demo": [*AUDITOR, "demo", "--out", out / "demo"],
        "The gate": [*run, "--no-mitigations"],
        "The gate under strict": [*run, "--no-mitigations", "--policy", "strict"],
        "The same with mitigations": [*run, "--policy", "strict"],
    }
    print_table([timed(name, command) for name, command in listed.items()])


def sizes(data: Path, out: Path) -> None:
    """Every command on a small and a large target of each kind."""
    targets = {
        "Forest, 1,000 rows": model_target(data / "german_credit.csv", "forest", out / "forest"),
        "Network, 16,000 rows": model_target(data / "adult.csv", "network", out / "network"),
    }
    commands = {name: of_model(target) for name, target in targets.items()}
    for shape in (Shape(50_000, format="csv"), Shape(5_000_000)):
        name = f"{shape.events:,} events"
        commands[name] = of_trace(write_target(shape, out), shape.trace(out))
    seconds = {
        name: {key: measured(line)[0] for key, line in each.items()} for name, each in commands.items()
    }
    keys = dict.fromkeys(key for each in seconds.values() for key in each)
    print_table([{"Command": key} | {name: seconds[name].get(key, "") for name in seconds} for key in keys])


def of_model(target: Path) -> dict[str, Command]:
    folder = target.parent
    split = ["--training", folder / "training.csv", "--holdout", folder / "holdout.csv", "--label", "label"]
    return {
        "stats": [*AUDITOR, "stats", folder / "training.csv", "--out", folder / "published.csv"],
        "init": [*AUDITOR, "init", folder / "model.onnx", *split, "--out", folder / "draft"],
        **of_any(target),
        "harden": [*AUDITOR, "harden", target, "--out", folder / "refit"],
        "harden --epsilon 3": [*AUDITOR, "harden", target, "--epsilon", "3", "--out", folder / "private"],
    }


def of_trace(target: Path, events: Path) -> dict[str, Command]:
    return {"init": [*AUDITOR, "init", events, "--out", target.with_name("draft")], **of_any(target)}


def of_any(target: Path) -> dict[str, Command]:
    report = target.with_name("report")
    run = [*AUDITOR, "run", target, "--format", "json", "--out", report]
    return {
        "check": [*AUDITOR, "check", target],
        "run --no-mitigations": [*run, "--no-mitigations"],
        "The same through auditor.audit": [sys.executable, "-c", THROUGH_API, target],
        "run": run,
        "render": [*AUDITOR, "render", report / "report.json"],
    }


if __name__ == "__main__":
    parts = {"samples": samples, "sizes": sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the targets and reports")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.only:
            parts[part](given.data, given.out or Path(scratch))
