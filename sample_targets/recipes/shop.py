"""A synthetic shop: who the customers are, and what they look at and buy over twelve weeks."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

SEED = 2212
USERS, ITEMS, BRANDS, AISLES = 2400, 320, 80, 16
START, DAYS = np.datetime64("2026-01-05T00:00:00", "s"), 84

PROFILE = {
    "age_band": {"18-24": 14, "25-34": 27, "35-44": 24, "45-54": 18, "55-64": 11, "65+": 6},
    "gender": {"female": 54, "male": 46},
    "region": {"capital": 34, "north": 22, "south": 18, "east": 12, "west": 9, "coast": 4, "islands": 1},
    "membership": {"basic": 66, "plus": 27, "premium": 7},
}

CONTEXT = """\
context:
  purpose: Recommends products on a shop's pages
  people: The shop's customers (synthetic)
  special_categories: [expecting]
  observer: The cloud provider that hosts the embedding tables
"""
TARGET = f"""\
# Synthetic data, made by sample_targets/build.py.
kind: trace
name: Shop recommender
{CONTEXT}\
trace: events.parquet
values: raw
time: time
user: user
profiles: {{file: profiles.csv}}
sensitive: [age_band, gender, expecting]  # the model has no table for `expecting`
tables:
  age_band: {{role: static}}
  gender: {{role: static}}
  region: {{role: static}}
  membership: {{role: static}}
  item:
    role: dynamic
    row_bytes: 256
    hash: {{scheme: siphash, size: 8192, key: [1618033988, 2718281828]}}  # for a real key, use key_env
  brand:
    role: dynamic
    row_bytes: 64
    hash: {{scheme: shift, size: 251, key: 97}}
history: {{table: item, when: {{action: buy}}, length: 50}}
"""


def customers_and_events() -> tuple[dict[str, NDArray[np.str_]], pa.Table]:
    rng = np.random.default_rng(SEED)
    profiles = _profiles(rng)
    return profiles, _events(profiles, rng)


def build(folder: Path) -> None:
    profiles, events = customers_and_events()
    lines = [["user", *profiles], *zip(map(str, range(1, USERS + 1)), *profiles.values(), strict=True)]
    (folder / "profiles.csv").write_text("".join(",".join(cells) + "\n" for cells in lines))
    pq.write_table(events, folder / "events.parquet", compression="zstd")
    (folder / "target.yaml").write_text(TARGET)


def _profiles(rng: np.random.Generator) -> dict[str, NDArray[np.str_]]:
    profiles = {
        name: rng.choice(list(shares), USERS, p=np.array(list(shares.values())) / 100)
        for name, shares in PROFILE.items()
    }
    chance = np.where(np.isin(profiles["age_band"], ["25-34", "35-44"]), 0.11, 0.02)
    return {**profiles, "expecting": np.where(rng.random(USERS) < chance, "yes", "no")}


def _tastes(profiles: dict[str, NDArray[np.str_]], rng: np.random.Generator) -> NDArray[np.float64]:
    """Each user's share of visits to each aisle. The last aisle sells things for babies."""
    age = np.array([list(PROFILE["age_band"]).index(band) for band in profiles["age_band"]])
    taste = rng.normal(0, 0.9, (USERS, AISLES)) + rng.normal(0, 0.8, AISLES)
    taste -= 0.22 * (age[:, None] - rng.uniform(-0.5, 5.5, AISLES)) ** 2
    taste += np.outer(np.where(profiles["gender"] == "female", 1, -1), rng.normal(0, 0.4, AISLES))
    taste[:, -1] = taste.max(axis=1) + np.where(profiles["expecting"] == "yes", -0.2, -4)
    return np.exp(taste) / np.exp(taste).sum(axis=1, keepdims=True)


def _draw(shares: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
    """One column for each line of shares."""
    return (shares.cumsum(axis=1)[:, :-1] < rng.random((len(shares), 1))).sum(axis=1).astype(np.int64)


def _events(profiles: dict[str, NDArray[np.str_]], rng: np.random.Generator) -> pa.Table:
    visitor = np.repeat(np.arange(USERS), 1 + rng.poisson(rng.lognormal(1.6, 0.7, USERS)))
    hour = rng.normal(17, 3.5, len(visitor)) % 24
    arrival = rng.integers(DAYS, size=len(visitor)) * 86_400 + (hour * 3600).astype(int)
    aisle = _draw(_tastes(profiles, rng)[visitor], rng)

    clicks = rng.geometric(1 / 6, len(visitor))
    visit = np.repeat(np.arange(len(visitor)), clicks)
    clock = np.cumsum(2 + rng.exponential(45, len(visit)).astype(int))
    seconds = arrival[visit] + clock - clock[np.cumsum(clicks) - clicks][visit]

    # An aisle's items have a long tail of popularity, and a visit lingers near one spot of its shelf.
    shelf = ITEMS // AISLES
    popularity = rng.lognormal(0, 1.1, (AISLES, shelf))
    spot = rng.uniform(0, shelf, len(visitor))
    appeal = popularity[aisle] * (0.05 + np.exp(-np.abs(np.arange(shelf) - spot[:, None]) / 3))
    place = aisle[visit] * shelf + _draw((appeal / appeal.sum(axis=1, keepdims=True))[visit], rng)
    maker = np.arange(ITEMS) // shelf * (BRANDS // AISLES) + rng.integers(BRANDS // AISLES, size=ITEMS)
    events = {
        "user": visitor[visit] + 1,
        "time": START + seconds,
        "action": rng.choice(["view", "cart", "buy"], len(visit), p=[0.72, 0.1, 0.18]),
        "item": (100_000 + rng.permutation(ITEMS))[place],
        "brand": (1 + rng.permutation(BRANDS))[maker[place]],
    }
    return pa.table(events).sort_by([("time", "ascending"), ("user", "ascending")])
