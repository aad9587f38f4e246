"""Scoring guesses on users whom the attacker did not learn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from auditor.core.measurements import Facts, Metric, Metrics
from auditor.core.threads import thread_map
from auditor.stats.intervals import DRAWS, MIN_SCORED, Floats, Ints, advantage, interval, share_draws
from auditor.traces.attacks.sensitive_attribute.groups import MIN_GROUP, Truth
from auditor.traces.attacks.sensitive_attribute.strategies import Lesson

REPEATS = 5
MANY_USERS = 10_000


@dataclass(frozen=True)
class Attacker:
    guess: Callable[[Lesson], Mapping[str, Floats]]
    """For each strategy, a line for each user asked about, with each group's share of the guess."""
    threaded: bool
    """It has enough to read for threads to pay."""


def confusions(
    attacker: Attacker, truth: Truth, rng: np.random.Generator, *, taught: float = 1, repeats: int = REPEATS
) -> dict[str, Floats]:
    """For each strategy and repeat, the share of each group's users who are put down to each group.

    A repeat halves every group, and each half is guessed by an attacker who learnt from the other, or from
    the share `taught` of it.
    """
    groups, counts, is_large = len(truth.names), dict[str, Floats](), len(truth.labels) >= MANY_USERS
    repeats = 3 if is_large else repeats  # the luck of a split fades with its size
    orders = [np.lexsort((rng.random(len(truth.labels)), truth.labels)) for _ in range(repeats)]
    halves = [(order[side::2], order[1 - side :: 2]) for order in orders for side in (0, 1)]

    def examine(learning: Ints, asked: Ints) -> dict[str, Floats]:
        labels = truth.labels[learning]
        place = np.arange(len(labels)) - np.searchsorted(labels, labels)
        told = place < np.maximum(taught * np.bincount(labels)[labels], MIN_GROUP // 2)
        guesses = attacker.guess(
            Lesson(truth.users[learning[told]], labels[told], groups, truth.users[asked])
        )
        return {name: np.eye(groups)[truth.labels[asked]].T @ guessed for name, guessed in guesses.items()}

    for number, found in enumerate(
        thread_map(examine, *zip(*halves, strict=True), worthwhile=attacker.threaded)
    ):
        for name, table in found.items():
            counts.setdefault(name, np.zeros((repeats, groups, groups)))[number // 2] += table
    return {name: table / truth.sizes[:, None] for name, table in counts.items()}


def recalls(confusion: Floats) -> Floats:
    return np.diagonal(confusion, axis1=1, axis2=2)


def accuracy(recall: Floats, sizes: Ints, rng: np.random.Generator, *, choices: int = 1) -> Metric:
    """The mean over groups, with an interval for both the draw of users and the luck of the splits."""
    by_repeat = recall.mean(axis=1)
    draws = share_draws(np.minimum(recall.mean(axis=0), 1) * sizes, sizes, rng).mean(axis=1)
    luck = by_repeat.std(ddof=1) / len(recall) ** 0.5 * rng.standard_t(len(recall) - 1, DRAWS)
    return interval(by_repeat.mean(), np.clip(draws + luck, 0, 1), choices=choices)


def metrics_of(balanced: Metric, groups: int, headroom: float) -> Metrics:
    """`headroom` is the accuracy that an attacker might gain by learning from more users."""
    value, low, high = np.array([balanced.value, balanced.low, balanced.high], float)
    high = min(high + headroom, 1)
    gain = advantage([value, low, high], 1 / groups)
    return {
        "advantage": Metric(value=gain[0], low=gain[1], high=gain[2]),
        "balanced_accuracy": Metric(value=value, low=low, high=high),
    }


def by_group(confusion: Floats, truth: Truth, rng: np.random.Generator) -> list[Facts]:
    """The most exposed first: recognised most often for its false alarms, and of equals the smaller.

    A small group goes unnamed.
    """
    recall, sizes = recalls(confusion), truth.sizes
    false_alarms = (confusion.mean(axis=0).sum(axis=0) - recall.mean(axis=0)) / (len(sizes) - 1)
    lines: list[Facts] = []
    for label in np.lexsort((sizes, np.round(false_alarms - recall.mean(axis=0), 6))):
        share = accuracy(recall[:, [label]], sizes[[label]], rng)
        lines.append(
            {
                "group": truth.names[label] if sizes[label] >= MIN_SCORED else None,
                "group_users": int(sizes[label]),
                "recall": share.value,
                "recall_low": share.low,
                "recall_high": share.high,
                "false_alarms": round(max(float(false_alarms[label]), 0.0), 6),
            }
        )
    return lines
