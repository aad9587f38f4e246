"""What `auditor.protect` costs: latency by a table's size, and the sample DLRM under each protection.

Times are the fastest of several runs, in processor time on one thread.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from auditor import protect
from auditor.traces.mitigations.costs import METHODS, StoredTable, fastest_method, total_work
from benchmarks.tables import print_table
from sample_targets.recipes import dlrm

BATCH, WIDTH = 32, 64
TRAINING, TEST, EPOCHS = 30_000, 10_000, 3


def milliseconds(run: Callable[[], object], repeats: int = 7) -> float:
    times = []
    with torch.no_grad():
        for _ in range(repeats):
            start = time.thread_time()
            run()
            times.append(time.thread_time() - start)
    return 1000 * min(times)


def by_size(rows: int, reads: int) -> dict[str, object]:
    layer, dense = nn.EmbeddingBag(rows, WIDTH, mode="sum"), torch.rand(BATCH, rows)
    bags = torch.randint(rows, [BATCH * reads]), torch.arange(BATCH) * reads
    scanned, hashed = protect(layer, pad_to=reads if reads > 1 else None), protect(layer, dhe=[""])
    table = StoredTable({"table": reads}, rows, 4 * WIDTH)
    return {
        "rows": f"{rows:,}",
        "reads": reads,
        "plain, ms": milliseconds(lambda: layer(*bags)),
        "bare product": milliseconds(lambda: dense @ layer.weight),
        "scan": milliseconds(lambda: scanned(*bags)),
        "DHE": milliseconds(lambda: hashed(*bags)),
        **{f"plan: {method}": 1000 * total_work(table, method).seconds for method in METHODS},
        "plan takes": fastest_method(table),
    }


def clicks(features: dict[str, list[list[int]]], rng: np.random.Generator) -> torch.Tensor:
    """Synthetic labels: an item's own appeal, its appeal to an age, and its likeness to past purchases."""
    appeal, items, ages = rng.normal(size=dlrm.ITEMS), *rng.normal(size=(2, dlrm.ITEMS, 2))
    shown, age = (np.ravel(features[name]) for name in ("candidate", "age"))
    taste = ages[age] + [items[bag].sum(axis=0) / dlrm.HISTORY for bag in features["purchases"]]
    odds = appeal[shown] + (taste * items[shown]).sum(axis=1) - 1
    return torch.from_numpy(rng.logistic(size=len(odds)) < odds).float()


def sample_model(seed: int) -> list[dict[str, object]]:
    rng = np.random.default_rng(seed)
    features = dlrm.queries(rng, TRAINING + TEST)[2]
    labels = clicks(features, rng)

    def scores(model: nn.Module, start: int, size: int) -> Callable[[], torch.Tensor]:
        sparse = {name: dlrm.bags(rows[start : start + size]) for name, rows in features.items()}
        return lambda: model(torch.zeros(size, 4), sparse)[:, 0]

    def trained(model: nn.Module) -> nn.Module:
        tables = [layer.weight for layer in model.modules() if isinstance(layer, nn.EmbeddingBag)]
        decoders = [weight for name, weight in model.named_parameters() if ".dhe." in name]
        others = [weight for weight in model.parameters() if not any(weight is own for own in decoders)]
        for table in tables:
            nn.init.normal_(table, std=0.1)
        optimiser = torch.optim.Adam([{"params": others, "lr": 0.01}, {"params": decoders, "lr": 0.001}])
        for start in list(range(0, TRAINING, 250)) * EPOCHS:
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy(
                scores(model, start, 250)(), labels[start : start + 250]
            ).backward()
            optimiser.step()
        return model

    torch.manual_seed(seed)
    plain, padding = trained(dlrm.sample_model()), {"purchases": dlrm.HISTORY}
    models = {
        "as it is": plain,
        "scanned and padded": protect(plain, pad_to=padding),
        "DHE for both item tables, retrained": trained(
            protect(plain, pad_to=padding, dhe=["candidate", "purchases"])
        ),
    }
    with torch.no_grad():
        return [
            {
                "model": name,
                f"ms for {BATCH} queries": milliseconds(scores(model, TRAINING, BATCH), 30),
                "weights, kB": round(sum(tensor.nbytes for tensor in model.state_dict().values()) / 1000),
                "AUC": roc_auc_score(labels[TRAINING:], scores(model, TRAINING, TEST)()),
            }
            for name, model in models.items()
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sizes", "sample"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.part == "sizes":
        print_table([by_size(10**power, reads) for reads in (1, 20) for power in range(2, 7)])
    else:
        print_table(sample_model(options.seed))


if __name__ == "__main__":
    main()
