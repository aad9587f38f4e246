"""A small DLRM, and the trace that the recorder takes of it while it serves synthetic users.

Naumov et al., "Deep Learning Recommendation Model for Personalization and Recommendation Systems",
arXiv:1906.00091.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

from auditor import record

SEED = 1906
USERS, QUERIES, BATCH, HISTORY = 600, 9216, 512, 8
PROFILE = {"age": 6, "gender": 2, "city": 12}
ITEMS = 400

Bags = tuple[torch.Tensor, torch.Tensor]
"""Rows, and the offset at which each query's rows start."""


class Dlrm(nn.Module):
    def __init__(self, sizes: Mapping[str, int], bottom: Sequence[int], top: Sequence[int]) -> None:
        super().__init__()
        self.sparse = list(sizes)
        for name, size in sizes.items():
            self.add_module(name, nn.EmbeddingBag(size, bottom[-1], mode="sum"))
        self.pairs = torch.tril_indices(len(sizes) + 1, len(sizes) + 1, offset=-1)
        self.bottom = _layers(bottom)
        self.top = _layers([bottom[-1] + self.pairs.shape[1], *top])[:-1]

    def forward(self, dense: torch.Tensor, sparse: Mapping[str, Bags]) -> torch.Tensor:
        own = self.bottom(dense)
        vectors = torch.stack([own, *(getattr(self, name)(*sparse[name]) for name in self.sparse)], dim=1)
        products = (vectors @ vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return torch.sigmoid(self.top(torch.cat([own, products], dim=1)))


def _layers(widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))


def bags(rows: Sequence[Sequence[int]]) -> Bags:
    starts = np.cumsum([0, *map(len, rows[:-1])])
    return torch.tensor([row for bag in rows for row in bag], dtype=torch.int64), torch.from_numpy(starts)


def sample_model() -> Dlrm:
    return Dlrm({**PROFILE, "candidate": ITEMS, "purchases": ITEMS}, bottom=[4, 32, 16], top=[32, 1])


def queries(
    rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray, dict[str, list[list[int]]]]:
    """Each query's user and time, and for each table the rows that it reads."""
    profiles = {name: rng.choice(size, USERS, p=_long_tail(size)) for name, size in PROFILE.items()}
    users = rng.integers(USERS, size=count)
    times = np.datetime64("2026-03-02T00:00:00") + np.sort(rng.integers(14 * 86_400, size=count))
    # Each age has its own favourites, and about one shown item in three is bought.
    shown = (rng.choice(ITEMS, count, p=_long_tail(ITEMS)) + 7 * profiles["age"][users]) % ITEMS
    bought: list[list[int]] = [[] for _ in range(USERS)]
    histories = []
    for user, item, buys in zip(users, shown.tolist(), rng.random(count) < 0.35, strict=True):
        histories.append(bought[user][-HISTORY:])
        bought[user] += [item] * int(buys)
    features = {name: values[users, None].tolist() for name, values in profiles.items()}
    features |= {"candidate": shown[:, None].tolist(), "purchases": histories}
    return users, times, features


def serve(model: nn.Module, folder: Path, attributes: Sequence[str] = ()) -> None:
    """Record the model's trace, with these parts of the users' profiles as sensitive attributes."""
    users, times, features = queries(np.random.default_rng(SEED), QUERIES)
    with torch.no_grad(), record(model, folder) as recorder:
        for start in range(0, QUERIES, BATCH):
            batch = slice(start, start + BATCH)
            sensitive = {name: features[name][batch] for name in attributes}
            recorder.batch(user=users[batch], time=times[batch], sensitive=sensitive)
            model(torch.zeros(BATCH, 4), {name: bags(rows[batch]) for name, rows in features.items()})


def build(folder: Path) -> None:
    torch.manual_seed(SEED)
    for name in ("events.parquet", "target.yaml"):
        (folder / name).unlink(missing_ok=True)
    serve(sample_model(), folder)
    target = folder / "target.yaml"
    edits = "name: Recorded DLRM\nsensitive: [age]\n"
    target.write_text(f"# Synthetic users, made by sample_targets/build.py.\n{target.read_text()}{edits}")
    (folder / "events.parquet").chmod(0o644)


def _long_tail(size: int) -> np.typing.NDArray[np.float64]:
    weights = 1 / np.arange(1, size + 1)
    return weights / weights.sum()
