"""Running the strategies on several splits of a table's accesses, and scoring them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from auditor.core.measurements import Metric, Metrics
from auditor.stats.intervals import Floats, Ints, advantage, repeated
from auditor.traces.attacks.hash_inversion import shift
from auditor.traces.attacks.hash_inversion.ground_truth import UNSEEN, Split
from auditor.traces.attacks.hash_inversion.guesses import AttackerKnowledge, by_hash, by_rank
from auditor.traces.hashes import hash_values
from auditor.traces.target import HashSpec
from auditor.traces.trace import TableAccesses

REPEATS = 5
KEY_STRATEGIES = {"frequency": False, "likelihood": True}
"""Whether each takes the logarithm of the prior."""


@dataclass(frozen=True)
class Outcomes:
    """What one strategy achieved in each repeat."""

    shares: list[Floats] = field(default_factory=list)
    """As `Split.score` gives them."""
    keys_found: list[bool] = field(default_factory=list)

    def share(self, column: int, rng: np.random.Generator, choices: int = 1) -> Metric:
        """Column 0 is the baseline, and column k is top k."""
        return _mean(np.array(self.shares)[..., column], rng, choices)

    def metrics(self, rng: np.random.Generator, choices: int = 1) -> Metrics:
        shares = np.array(self.shares)
        gain = _mean(np.nan_to_num(advantage(shares[..., 1], shares[..., 0])), rng, choices)
        found = {"advantage": gain, "top1": self.share(1, rng, choices), "top5": self.share(5, rng, choices)}
        if self.keys_found:
            found["key_recovered"] = Metric(value=int(np.mean(self.keys_found) >= 0.5))
        return found


@dataclass(frozen=True)
class Shifted:
    """What is public about a `shift` hash."""

    places: Ints
    """For each value, its row under a key of 0."""
    size: int
    rows_per_page: float

    def template(self, prior: Floats, strategy: str) -> shift.Template:
        logarithm = KEY_STRATEGIES[strategy]
        return shift.template(self.places, prior, self.size, self.rows_per_page, logarithm=logarithm)

    def guesses(self, clues: AttackerKnowledge, key: int) -> Ints:
        return by_hash(clues, shift.rows_under(key, self.places, self.size, self.rows_per_page))

    def key(self, table_row: Ints) -> int:
        """The true key, for scoring."""
        value = np.argmax(table_row != UNSEEN)
        return int((table_row[value] - self.places[value]) % self.size)


def shifted(table: TableAccesses, values: pa.Array) -> Shifted | None:
    spec = table.spec.hash
    if spec is None or spec.scheme != "shift" or spec.size is None:
        return None
    return Shifted(
        hash_values(HashSpec(scheme="modulo", size=spec.size), values), spec.size, table.rows_per_page
    )


def from_counts(
    clues: AttackerKnowledge, public: Shifted | None, rng: np.random.Generator
) -> dict[str, tuple[Ints, int | None]]:
    """The guesses of each strategy that needs frequencies alone, with the key that it believes in."""
    found: dict[str, tuple[Ints, int | None]] = {}
    if public:
        for name in KEY_STRATEGIES:
            key = shift.best_key(public.template(clues.prior, name), clues.rows, clues.counts, rng)
            found[name] = public.guesses(clues, key), key
    return found | {"rank": (by_rank(clues, rng), None)}


def count_rounds(
    splits: Sequence[Split], public: Shifted | None, rng: np.random.Generator
) -> dict[str, Outcomes]:
    found: dict[str, Outcomes] = {}
    for half in splits:
        for name, (guesses, key) in from_counts(half.clues, public, rng).items():
            outcomes = found.setdefault(name, Outcomes())
            outcomes.shares.append(half.score(guesses, rng))
            if public and key is not None:
                outcomes.keys_found.append(key == public.key(half.ground.table_row))
    return found


def ceiling_rounds(splits: Sequence[Split], rng: np.random.Generator) -> Outcomes:
    return Outcomes([half.score(by_hash(half.clues, half.ground.row), rng) for half in splits])


def key_effort(
    clues: AttackerKnowledge,
    public: Shifted,
    key: int,
    outcomes: Mapping[str, Outcomes],
    rng: np.random.Generator,
) -> dict[str, Metric]:
    """`accesses_to_key`. Where all observed accesses do not give the key, their number is a lower bound."""
    found = {}
    for name in KEY_STRATEGIES:
        if not any(outcomes[name].keys_found):
            found[name] = Metric(low=int(clues.counts.sum()))
        else:
            needed = shift.accesses_to_key(
                public.template(clues.prior, name), clues.rows, clues.counts, key, rng
            )
            found[name] = Metric(value=needed)
    return found


def _mean(outcomes: Floats, rng: np.random.Generator, choices: int) -> Metric:
    found = repeated(outcomes, rng, choices=choices)
    return Metric(value=found.value, low=max(found.low or 0.0, 0.0), high=found.high)
