"""Rebuilds the sample targets from their seeds: python -m sample_targets.build [NAME...]"""

import argparse
import importlib
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
RECIPES = ("cancer", "lending", "shop", "shop_hardened", "dlrm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(RECIPES)}; all by default"
    )
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder that takes one folder a sample")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RECIPES):
        parser.error(f"no such sample: {', '.join(sorted(unknown))}")
    sys.path.insert(0, str(FOLDER.parent))  # so that it also runs as a script
    importlib.import_module("auditor")  # turns onnxruntime's telemetry off
    for name in options.names or RECIPES:
        folder = options.out / name
        folder.mkdir(parents=True, exist_ok=True)
        importlib.import_module(f"sample_targets.recipes.{name}").build(folder)
        print(f"Built {folder}")


if __name__ == "__main__":
    main()
