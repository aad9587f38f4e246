"""Scoring guesses on users whom the attacker did not learn from. Only here are all groups known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from auditor.core.intervals import DRAWS, Floats, advantage, interval, share_draws
from auditor.core.measurements import Metric, Metrics
from auditor.traces.attacks.sampling import MAX_GROUPS, Ints, integers
from auditor.traces.attacks.sensitive_attribute.strategies import Lesson

Guesses = Callable[[Lesson], Mapping[str, Floats]]
"""For each strategy, a line for each user asked about, with the share of the guess that each group gets."""

MIN_GROUP = 10
REPEATS = 5


@dataclass(frozen=True)
class Truth:
    users: Ints
    """Lines of the feature matrices."""
    labels: Ints
    names: tuple[str | None, ...]
    """None is the pool of rare groups."""
    pooled_groups: int
    left_out: int

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.names))


def truth_of(known: pa.Table, units: Ints) -> Truth:
    """Rare groups are pooled. A pool that is still too small is left out, as it would only blur the rest."""
    encoded = known["group"].combine_chunks().dictionary_encode()
    codes, names = np.asarray(encoded.indices), encoded.dictionary.to_pylist()
    sizes = np.bincount(codes, minlength=len(names))
    common = [code for code in np.argsort(-sizes, kind="stable")[:MAX_GROUPS] if sizes[code] >= MIN_GROUP]
    label_of = np.full(len(names), len(common))
    label_of[common] = np.arange(len(common))
    labels, users = label_of[codes], np.searchsorted(units, integers(known["unit"]))
    rare, kept = labels == len(common), tuple(names[code] for code in common)
    if rare.sum() >= MIN_GROUP:
        return Truth(users, labels, (*kept, None), len(names) - len(common), 0)
    return Truth(users[~rare], labels[~rare], kept, 0, int(rare.sum()))


def recalls(
    guess: Guesses, truth: Truth, rng: np.random.Generator, *, taught: float = 1
) -> dict[str, Floats]:
    """For each strategy, repeat and group, the share of its users who are guessed right.

    Each repeat halves every group, and each half is guessed by an attacker who learnt from the other, or
    from the share `taught` of it.
    """
    groups, hits = len(truth.names), dict[str, Floats]()
    repeats = REPEATS if len(truth.labels) < 10_000 else 3  # the luck of the split fades with its size
    for repeat in range(repeats):
        order = np.lexsort((rng.random(len(truth.labels)), truth.labels))
        for learning, asked in ((order[::2], order[1::2]), (order[1::2], order[::2])):
            labels = truth.labels[learning]
            place = np.arange(len(labels)) - np.searchsorted(labels, labels)
            told = place < np.maximum(taught * np.bincount(labels)[labels], MIN_GROUP // 2)
            lesson = Lesson(truth.users[learning[told]], labels[told], groups, truth.users[asked])
            for name, guesses in guess(lesson).items():
                right = guesses[np.arange(len(asked)), truth.labels[asked]]
                table = hits.setdefault(name, np.zeros((repeats, groups)))
                table[repeat] += np.bincount(truth.labels[asked], right, groups)
    return {name: table / truth.sizes for name, table in hits.items()}


def accuracy(recall: Floats, sizes: Ints, rng: np.random.Generator, *, choices: int = 1) -> Metric:
    """The mean over groups, with an interval for both the draw of users and the luck of the splits."""
    by_repeat = recall.mean(axis=1)
    draws = share_draws(recall.mean(axis=0) * sizes, sizes, rng).mean(axis=1)
    luck = by_repeat.std(ddof=1) / len(recall) ** 0.5 * rng.standard_t(len(recall) - 1, DRAWS)
    return interval(by_repeat.mean(), np.clip(draws + luck, 0, 1), choices=choices)


def metrics_of(balanced: Metric, groups: int, headroom: float = 0) -> Metrics:
    """`headroom` is the accuracy that an attacker might gain from the users outside the sample."""
    value, low, high = np.array([balanced.value, balanced.low, balanced.high], float)
    high = min(high + headroom, 1)
    gain = advantage([value, low, high], 1 / groups)
    return {
        "advantage": Metric(value=gain[0], low=gain[1], high=gain[2]),
        "balanced_accuracy": Metric(value=value, low=low, high=high),
    }
