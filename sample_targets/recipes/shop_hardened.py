"""The synthetic shop's recommender under `auditor.protect`, and the trace that the recorder takes of it."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

import auditor
from sample_targets.recipes import shop
from sample_targets.recipes.dlrm import Dlrm, bags

QUERIES, BATCH, HISTORY = 12_000, 500, 10
SENSITIVE = ("age_band", "gender", "expecting")


def build(folder: Path) -> None:
    """Serves a sample of the shop's events, each with the customer's last purchases."""
    profiles, events = shop.customers_and_events()
    users = events["user"].to_numpy() - 1
    items, brands = (np.unique(events[name], return_inverse=True)[1] for name in ("item", "brand"))
    bought: list[list[int]] = [[] for _ in range(shop.USERS)]
    histories = []
    for user, item, action in zip(users, items.tolist(), events["action"].to_pylist(), strict=True):
        histories.append(bought[user][-HISTORY:])
        bought[user] += [item] * (action == "buy")
    rows = {name: np.unique(profiles[name], return_inverse=True)[1][users] for name in shop.PROFILE}
    rows |= {"item": items, "brand": brands}

    torch.manual_seed(shop.SEED)
    sizes = {name: len(values) for name, values in shop.PROFILE.items()}
    sizes |= {"item": shop.ITEMS, "brand": shop.BRANDS, "purchases": shop.ITEMS}
    model = auditor.protect(Dlrm(sizes, bottom=[4, 32, 16], top=[32, 1]), pad_to={"purchases": HISTORY})

    served = np.sort(np.random.default_rng(shop.SEED).choice(len(events), QUERIES, replace=False))
    for name in ("events.parquet", "target.yaml"):
        (folder / name).unlink(missing_ok=True)
    with torch.no_grad(), auditor.record(model, folder) as recorder:
        for batch in served.reshape(-1, BATCH):
            sensitive = {name: profiles[name][users[batch]] for name in SENSITIVE}
            recorder.batch(user=users[batch] + 1, time=events["time"].to_numpy()[batch], sensitive=sensitive)
            sparse = {name: bags(values[batch, None].tolist()) for name, values in rows.items()}
            model(torch.zeros(BATCH, 4), sparse | {"purchases": bags([histories[query] for query in batch])})

    target, trace = folder / "target.yaml", folder / "events.parquet"
    lines = [line for line in target.read_text().splitlines(keepends=True) if not line.startswith("#")]
    header = "# Synthetic users, recorded from a protected model by sample_targets/build.py.\n"
    target.write_text("".join([header, "name: Shop recommender, hardened\n", shop.CONTEXT, *lines]))
    recorded = pq.read_table(trace).replace_schema_metadata(pq.read_metadata(trace).metadata)
    pq.write_table(recorded, trace, compression="zstd")
    trace.chmod(0o644)
