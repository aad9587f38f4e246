"""Synthetic traces, and the two inference attacks run on them."""

import numpy as np

from auditor.core.kinds import Settings
from auditor.policy.rules import judge
from benchmarks.inference_alarms import RULES
from tests.traces.builders import loaded

DAY = 86_400


def findings(attack, columns, target, *, files=None, **settings):
    """By subject, judged as the default policy does. `user` and `time` are named if the trace has them."""
    named = {name: name for name in ("user", "time") if name in columns}
    settings = Settings(**{"brief": True, **settings})
    with loaded(columns, {"values": "raw", **named, **target}, files=files, settings=settings) as trace:
        return {found.subject: judge(found, RULES) for found in attack.run(trace, settings)}


def advantage(finding, strategy=None):
    return (finding.strategies[strategy] if strategy else finding).metrics["advantage"].value


def shoppers(users=900, items=120, seed=0):
    """Each query reads an item and some of its few neighbours, so that popularity alone says little."""
    rng = np.random.default_rng(seed)
    neighbours = rng.integers(items, size=(items, 3))
    appeal = 1 / np.arange(10, items + 10)
    first = rng.choice(items, users * 8, p=appeal / appeal.sum())
    baskets = np.column_stack([first, neighbours[first[:, None], rng.integers(3, size=(len(first), 2))]])
    return {
        "user": np.arange(users).repeat(24),
        "time": (1_700_000_000 + rng.integers(60 * DAY, size=len(first))).repeat(3),
        "item": rng.permutation(items)[baskets.ravel()],
    }


def reordered(columns):
    """The same lines in another order, with ids as text."""
    order = np.random.default_rng(1).permutation(len(columns["user"]))
    return {
        n: cells[order].astype(str if n in ("user", "item") else cells.dtype) for n, cells in columns.items()
    }
