"""Scoring guesses on users whom the attacker did not learn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from auditor.core.measurements import Facts, Metric, Metrics
from auditor.core.threads import thread_map
from auditor.stats.intervals import DRAWS, MIN_SCORED, Floats, Ints, advantage, interval, share_draws
from auditor.traces.attacks.sensitive_attribute.groups import MIN_GROUP, GroupLabels
from auditor.traces.attacks.sensitive_attribute.strategies import LabelledSplit

REPEATS = 5
MANY_USERS = 10_000


@dataclass(frozen=True)
class AttributeGuesser:
    """The strategies, bound to what the observer saw."""

    guess: Callable[[LabelledSplit], Mapping[str, Floats]]
    """For each strategy, a line for each user asked about, with each group's share of the guess."""
    threaded: bool
    """It has enough to read for threads to pay."""


def confusions(
    guesser: AttributeGuesser,
    truth: GroupLabels,
    rng: np.random.Generator,
    *,
    training_share: float = 1,
    repeats: int = REPEATS,
) -> dict[str, Floats]:
    """Return, for each strategy and repeat, the share of each group's users who are assigned to each group.

    A repeat halves every group. Each half is guessed by an attacker who learnt from the other, or from the
    share `training_share` of it.
    """
    groups, counts, is_large = len(truth.names), dict[str, Floats](), len(truth.labels) >= MANY_USERS
    repeats = 3 if is_large else repeats  # the luck of a split fades with its size
    orders = [np.lexsort((rng.random(len(truth.labels)), truth.labels)) for _ in range(repeats)]
    halves = [(order[side::2], order[1 - side :: 2]) for order in orders for side in (0, 1)]

    def evaluate(learning: Ints, test: Ints) -> dict[str, Floats]:
        labels = truth.labels[learning]
        place = np.arange(len(labels)) - np.searchsorted(labels, labels)
        told = place < np.maximum(training_share * np.bincount(labels)[labels], MIN_GROUP // 2)
        guesses = guesser.guess(
            LabelledSplit(truth.users[learning[told]], labels[told], groups, truth.users[test])
        )
        return {name: np.eye(groups)[truth.labels[test]].T @ guessed for name, guessed in guesses.items()}

    for number, found in enumerate(
        thread_map(evaluate, *zip(*halves, strict=True), worthwhile=guesser.threaded)
    ):
        for name, table in found.items():
            counts.setdefault(name, np.zeros((repeats, groups, groups)))[number // 2] += table
    return {name: table / truth.sizes[:, None] for name, table in counts.items()}


def recalls(confusion: Floats) -> Floats:
    """Return each group's recall in each repeat."""
    return np.diagonal(confusion, axis1=1, axis2=2)


def accuracy(recall: Floats, sizes: Ints, rng: np.random.Generator, *, choices: int = 1) -> Metric:
    """Return the mean recall, with an interval for both the draw of users and the luck of the splits."""
    by_repeat = recall.mean(axis=1)
    draws = share_draws(np.minimum(recall.mean(axis=0), 1) * sizes, sizes, rng).mean(axis=1)
    luck = by_repeat.std(ddof=1) / len(recall) ** 0.5 * rng.standard_t(len(recall) - 1, DRAWS)
    return interval(by_repeat.mean(), np.clip(draws + luck, 0, 1), choices=choices)


def metrics_of(balanced: Metric, groups: int, further_gain: float) -> Metrics:
    """Return the metrics, with upper bounds raised by what more labelled users might gain."""
    value, low, high = np.array([balanced.value, balanced.low, balanced.high], float)
    high = min(high + further_gain, 1)
    gain = advantage([value, low, high], 1 / groups)
    return {
        "advantage": Metric(value=gain[0], low=gain[1], high=gain[2]),
        "balanced_accuracy": Metric(value=value, low=low, high=high),
    }


def by_group(confusion: Floats, truth: GroupLabels, rng: np.random.Generator) -> list[Facts]:
    """Describe each group, the most exposed (recall minus false alarms) first. A small one goes unnamed."""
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
