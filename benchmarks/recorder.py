"""What the recorder adds to a DLRM's forward pass, with writing and the hashing of its weights.

Both models have 13 dense features and 26 tables. Their layers have sizes that are usual for Criteo's
Kaggle and Terabyte data.
"""

import argparse
import copy
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from auditor import record
from benchmarks.tables import print_table
from sample_targets.recipes.dlrm import Dlrm, bags

BATCH, TABLES, ROWS = 512, 26, 50_000
MODELS = {
    "Kaggle": ([13, 512, 256, 64, 16], [512, 256, 1]),
    "Terabyte": ([13, 512, 256, 64], [512, 512, 256, 1]),
}


def clock() -> np.typing.NDArray[np.float64]:
    """The processor time of all threads, and of the one that runs the model."""
    return np.array([time.process_time(), time.thread_time()])


def measure(name: str, history: int, batches: int) -> dict[str, object]:
    """Two models with the same weights take turns, so that both meet the same load on the machine."""
    rng = np.random.default_rng(0)
    reads = {f"table_{number}": history if number == 0 else 1 for number in range(TABLES)}
    plain = Dlrm(dict.fromkeys(reads, ROWS), *MODELS[name])
    watched = copy.deepcopy(plain, {id(weight): weight for weight in plain.parameters()})
    inputs = [
        (
            torch.from_numpy(rng.integers(10**6, size=BATCH)),
            torch.rand(BATCH, 13),
            {table: bags((rng.zipf(1.2, (BATCH, n)) % ROWS).tolist()) for table, n in reads.items()},
        )
        for _ in range(20)
    ]
    with torch.no_grad(), TemporaryDirectory() as folder:
        with record(watched, Path(folder, "warm-up")):
            watched(*inputs[0][1:])
        plain(*inputs[0][1:])
        without, start = 0.0, clock()
        with record(watched, Path(folder, "trace")) as recorder:
            for _ in range(batches // len(inputs)):
                turn = time.thread_time()
                with _disable_current_modes():  # the recorder would see this model's operators too
                    for _, dense, sparse in inputs:
                        plain(dense, sparse)
                without += time.thread_time() - turn
                for user, dense, sparse in inputs:
                    recorder.batch(user=user)
                    watched(dense, sparse)
        recorded = clock() - start - without
    return {
        "layers": name,
        "rows read by a query": sum(reads.values()),
        "forward pass, ms": without / batches * 1000,
        "added to all threads": f"{recorded[0] / without - 1:.1%}",
        "added to the model's thread": f"{recorded[1] / without - 1:.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=1000, help="a multiple of 20")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{options.batches:,} batches of {BATCH}\n")
    print_table([measure(name, history, options.batches) for name in MODELS for history in (1, 50)])


if __name__ == "__main__":
    main()
