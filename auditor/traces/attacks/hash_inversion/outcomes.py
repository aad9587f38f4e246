"""Run the strategies that need only counts on several splits, and turn outcomes into metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from auditor.core.measurements import Metric, Metrics
from auditor.stats.intervals import Floats, Ints, advantage, repeated
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.ground_truth import UNSEEN
from auditor.traces.attacks.hash_inversion.guesses import AttackerKnowledge, believed_rows, by_hash, by_rank
from auditor.traces.attacks.hash_inversion.splits import BY_PERSON, TruthSplit
from auditor.traces.hashes import hash_values
from auditor.traces.table_spec import HashSpec
from auditor.traces.trace import TableAccesses

KEY_STRATEGIES = {"frequency": False, "likelihood": True}
"""Whether each takes the logarithm of the prior."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What one strategy achieved in each repeat."""

    shares: list[Floats] = field(default_factory=list)
    """As `TruthSplit.score` gives them."""
    keys_found: list[bool] = field(default_factory=list)
    believed: list[Ints] = field(default_factory=list)
    """For a strategy without a key: the row in which it takes each value to be."""

    @property
    def advantage(self) -> float:
        """The mean advantage over the repeats."""
        return float(self._advantages()[:, 0].mean())

    def _advantages(self) -> Floats:
        """Return the advantage over all accesses or, if that is more, over users who all count alike."""
        shares = np.array(self.shares)
        both = (
            np.nan_to_num(advantage(shares[..., first + 1], shares[..., first])) for first in (0, BY_PERSON)
        )
        return max(both, key=lambda gains: float(gains[:, 0].mean()))

    def share(self, column: int, rng: np.random.Generator, choices: int = 1) -> Metric:
        """Return the mean share with its interval: column 0 is the constant guess, and column k is top k."""
        return _mean(np.array(self.shares)[..., column], rng, choices)

    def metrics(self, rng: np.random.Generator, choices: int = 1) -> Metrics:
        """Return the metrics, with intervals widened for the pick among `choices` strategies."""
        gain = _mean(self._advantages(), rng, choices)
        found = {"advantage": gain, "top1": self.share(1, rng, choices), "top5": self.share(5, rng, choices)}
        if self.keys_found:
            found["key_recovered"] = Metric(value=int(np.mean(self.keys_found) >= 0.5))
        return found


@dataclass(frozen=True, eq=False)
class ShiftHash:
    """What is public about a `shift` hash."""

    places: Ints
    """For each value, its row under a key of 0."""
    size: int
    rows_per_page: float

    def template(self, prior: Floats, strategy: str) -> shift.ShiftTemplate:
        """Return what the attacker expects to see under a key of 0."""
        logarithm = KEY_STRATEGIES[strategy]
        return shift.template(self.places, prior, self.size, self.rows_per_page, logarithm=logarithm)

    def guesses(self, knowledge: AttackerKnowledge, key: int) -> Ints:
        """Return the guesses of an attacker who believes in this key."""
        return by_hash(knowledge, shift.rows_under(key, self.places, self.size, self.rows_per_page))

    def key(self, table_row: Ints) -> int:
        """Return the true key, for scoring."""
        value = np.argmax(table_row != UNSEEN)
        return int((table_row[value] - self.places[value]) % self.size)


def shift_hash_of(table: TableAccesses, values: pa.Array) -> ShiftHash | None:
    """Return what is public about the table's hash, or None if it is no secret `shift`."""
    spec = table.spec.hash
    if spec is None or spec.scheme != "shift" or spec.public or spec.size is None:
        return None
    return ShiftHash(
        hash_values(HashSpec(scheme="modulo", size=spec.size), values), spec.size, table.rows_per_page
    )


def guess_from_counts(
    knowledge: AttackerKnowledge, shift_hash: ShiftHash | None, rng: np.random.Generator
) -> dict[str, tuple[Ints, int | None]]:
    """Return the guesses of each strategy that needs only counts, with the key that it found."""
    found: dict[str, tuple[Ints, int | None]] = {}
    if shift_hash:
        for name in KEY_STRATEGIES:
            key = shift.best_key(
                shift_hash.template(knowledge.prior, name), knowledge.rows, knowledge.counts, rng
            )
            found[name] = shift_hash.guesses(knowledge, key), key
    return found | {"rank": (by_rank(knowledge, rng), None)}


def count_outcomes(
    splits: Sequence[TruthSplit], shift_hash: ShiftHash | None, rng: np.random.Generator
) -> dict[str, Outcomes]:
    """Score the strategies that need only counts on each split."""
    found: dict[str, Outcomes] = {}
    for split in splits:
        for name, (guesses, key) in guess_from_counts(split.knowledge, shift_hash, rng).items():
            outcomes = found.setdefault(name, Outcomes())
            outcomes.shares.append(split.score(guesses))
            if shift_hash and key is not None:
                outcomes.keys_found.append(key == shift_hash.key(split.truth.table_row))
            else:
                outcomes.believed.append(believed_rows(split.knowledge, guesses))
    return found


def known_hash_outcomes(splits: Sequence[TruthSplit]) -> Outcomes:
    """Score an attacker who can evaluate the hash. For a keyed table this is the ceiling."""
    return Outcomes([split.score(by_hash(split.knowledge, split.truth.row)) for split in splits])


def key_effort(
    knowledge: AttackerKnowledge,
    shift_hash: ShiftHash,
    key: int,
    outcomes: Mapping[str, Outcomes],
    rng: np.random.Generator,
    trials: int = shift.TRIALS,
) -> dict[str, Metric]:
    """Return `accesses_to_key` for each strategy: a lower bound where all accesses do not give the key."""
    found = {}
    for name in KEY_STRATEGIES:
        if not any(outcomes[name].keys_found):
            found[name] = Metric(low=int(knowledge.counts.sum()))
        else:
            needed = shift.accesses_to_key(
                shift_hash.template(knowledge.prior, name), knowledge.rows, knowledge.counts, key, rng, trials
            )
            found[name] = Metric(value=needed)
    return found


def _mean(outcomes: Floats, rng: np.random.Generator, choices: int) -> Metric:
    found = repeated(outcomes, rng, choices=choices)
    return Metric(value=found.value, low=max(found.low or 0.0, 0.0), high=found.high)
