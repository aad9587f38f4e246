"""Score guesses on users whom the attacker did not learn from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from auditor.core.measurements import Facts, Metric, Metrics
from auditor.core.threads import thread_map
from auditor.stats.intervals import DRAWS, Floats, Ints, advantage, share_draws
from auditor.stats.worst_group import MIN_TO_NAME, Estimate
from auditor.traces.attacks.sensitive_attribute.features import Matrix
from auditor.traces.attacks.sensitive_attribute.groups import MIN_GROUP, GroupLabels
from auditor.traces.attacks.sensitive_attribute.strategies import (
    Guesses,
    LabelledSplit,
    Sources,
    Variant,
    guess,
)
from auditor.traces.segments import Flags, place_in_run, run_starts

REPEATS, FEWER_REPEATS = 5, 3
PRIOR_REPEATS, USUAL_LUCK = 4, 0.25
"""The prior on the variance between splits: its weight, and its size beside the variance from the users."""
MANY_USERS = 10_000
MANY_ENTRIES = 1_000_000
"""From so many users, or pairs of a user and a feature, on: threads pay, and fewer repeats are made."""


@dataclass(frozen=True)
class CrossValidated:
    """One strategy's guesses about every user, in each repeat."""

    confusion: Floats
    """Repeats by true groups by guessed groups, as shares of the true group."""
    log_likelihoods: Floats | None
    """Repeats by users by groups."""
    convinced: Flags
    """Repeats by users: whether the attacker who guessed them trusted their scores."""

    @property
    def recalls(self) -> Floats:
        """Each group's recall in each repeat."""
        return np.diagonal(self.confusion, axis1=1, axis2=2)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall, rounded so that equal strategies tie."""
        return round(float(self.recalls.mean()), 6)


def cross_validate(
    counts: Matrix | None,
    sources: Sources,
    truth: GroupLabels,
    rng: np.random.Generator,
    *,
    training_share: float = 1,
    repeats: int = REPEATS,
) -> dict[Variant, CrossValidated]:
    """Halve every group, and guess each half from the other, or from the share `training_share` of it."""
    entries = sum(features.present.nnz for sets in sources.values() for features in sets)
    is_large = len(truth.labels) >= MANY_USERS or entries >= MANY_ENTRIES
    repeats = min(repeats, FEWER_REPEATS) if is_large else repeats
    orders = [np.lexsort((rng.random(len(truth.labels)), truth.labels)) for _ in range(repeats)]
    halves = [(order[side::2], order[1 - side :: 2]) for order in orders for side in (0, 1)]

    def guesses(training: Ints, test: Ints) -> Mapping[Variant, Guesses]:
        labels = truth.labels[training]
        place = place_in_run(run_starts(labels))
        told = place < np.maximum(training_share * np.bincount(labels)[labels], MIN_GROUP // 2)
        split = LabelledSplit(truth.users[training[told]], labels[told], len(truth.names), truth.users[test])
        return guess(counts, sources, split)

    found = thread_map(guesses, *zip(*halves, strict=True), worthwhile=is_large)
    tests = [test for _, test in halves]
    return {variant: _joined([each[variant] for each in found], tests, truth) for variant in found[0]}


def mean_recall(recalls: Floats, sizes: Ints, rng: np.random.Generator) -> Estimate:
    """Return the mean over groups and repeats, with draws for both the users and the luck of the splits."""
    by_repeat = recalls.mean(axis=1)
    draws = share_draws(np.minimum(recalls.mean(axis=0), 1) * sizes, sizes, rng).mean(axis=1)
    # A moderated t (Smyth, 2004): on three repeats alone, its far tail would swamp the interval.
    freedom = len(recalls) - 1 + PRIOR_REPEATS
    variance = (len(recalls) * by_repeat.var() + PRIOR_REPEATS * USUAL_LUCK * draws.var()) / freedom
    luck = np.sqrt(variance / len(recalls)) * rng.standard_t(freedom, DRAWS)
    return Estimate(float(by_repeat.mean()), np.clip(draws + luck, 0, 1))


def metrics_of(balanced: Metric, groups: int, further_gain: float) -> Metrics:
    """Return the metrics, with upper bounds raised by what more labelled users might gain."""
    value, low, high = np.array([balanced.value, balanced.low, balanced.high], float)
    high = min(high + further_gain, 1)
    gain = advantage([value, low, high], 1 / groups)
    return {
        "advantage": Metric(value=gain[0], low=gain[1], high=gain[2]),
        "balanced_accuracy": Metric(value=value, low=low, high=high),
    }


def by_group(result: CrossValidated, truth: GroupLabels, rng: np.random.Generator) -> list[Facts]:
    """Describe each group, the most exposed (recall minus false alarms) first. A small one goes unnamed."""
    recall, sizes = result.recalls, truth.sizes
    false_alarms = (result.confusion.mean(axis=0).sum(axis=0) - recall.mean(axis=0)) / (len(sizes) - 1)
    lines: list[Facts] = []
    for label in np.lexsort((sizes, np.round(false_alarms - recall.mean(axis=0), 6))):
        share = mean_recall(recall[:, [label]], sizes[[label]], rng).metric()
        lines.append(
            {
                "group": truth.names[label] if sizes[label] >= MIN_TO_NAME else None,
                "group_users": int(sizes[label]),
                "recall": share.value,
                "recall_low": share.low,
                "recall_high": share.high,
                "false_alarms": round(max(float(false_alarms[label]), 0.0), 6),
            }
        )
    return lines


def _joined(guesses: list[Guesses], tests: list[Ints], truth: GroupLabels) -> CrossValidated:
    """Join the two halves of each repeat."""
    repeats, users, groups = len(tests) // 2, len(truth.labels), len(truth.names)
    confusion, convinced = np.zeros((repeats, groups, groups)), np.zeros((repeats, users), bool)
    scores = None if guesses[0].log_likelihoods is None else np.zeros((repeats, users, groups))
    for number, (guessed, test) in enumerate(zip(guesses, tests, strict=True)):
        confusion[number // 2] += np.eye(groups)[truth.labels[test]].T @ guessed.shares
        convinced[number // 2, test] = guessed.convinced
        if scores is not None:
            scores[number // 2, test] = guessed.log_likelihoods
    return CrossValidated(confusion / truth.sizes[:, None], scores, convinced)
