"""What the recorder adds to a DLRM's forward pass, writing included.

The model has the shape of the DLRM reference code's Criteo Kaggle benchmark: 13 dense features, 26 tables of
16 columns, and layers of 512-256-64-16 and 512-256-1.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from auditor.traces.recorder import record
from benchmarks.tables import print_table
from sample_targets.recipes.dlrm import Dlrm, bags

BATCH, TABLES, ROWS = 512, 26, 100_000


def measure(history: int, batches: int, rounds: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    reads = {f"table_{number}": history if number == 0 else 1 for number in range(TABLES)}
    model = Dlrm(dict.fromkeys(reads, ROWS), bottom=[13, 512, 256, 64, 16], top=[512, 256, 1])
    inputs = [
        (
            torch.from_numpy(rng.integers(10**6, size=BATCH)),
            torch.rand(BATCH, 13),
            {name: bags((rng.zipf(1.2, (BATCH, n)) % ROWS).tolist()) for name, n in reads.items()},
        )
        for _ in range(20)
    ] * (batches // 20)

    def plain() -> float:
        start = time.perf_counter()
        for _, dense, sparse in inputs:
            model(dense, sparse)
        return time.perf_counter() - start

    def recorded() -> float:
        with TemporaryDirectory() as folder:
            start = time.perf_counter()
            with record(model, Path(folder)) as recorder:
                for user, dense, sparse in inputs:
                    recorder.batch(user=user)
                    model(dense, sparse)
            return time.perf_counter() - start

    with torch.no_grad():
        plain()
        pairs = [(plain(), recorded()) for _ in range(rounds)]
    return {
        "rows read by a query": sum(reads.values()),
        "forward pass, ms": median(without for without, _ in pairs) / len(inputs) * 1000,
        "recorded, ms": median(during for _, during in pairs) / len(inputs) * 1000,
        "added": f"{median(during / without for without, during in pairs) - 1:.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    batches, rounds = (200, 3) if parser.parse_args().quick else (600, 5)
    print(f"Batch {BATCH}, {torch.get_num_threads()} threads, {batches} batches, median of {rounds} rounds\n")
    print_table([measure(history, batches, rounds) for history in (1, 50)])


if __name__ == "__main__":
    main()
