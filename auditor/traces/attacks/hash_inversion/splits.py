"""Give half of the users to the attacker, and score guesses on the accesses of the other half."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from auditor.core.kinds import Settings
from auditor.stats.intervals import Floats, Ints, ratio
from auditor.traces.attacks.hash_inversion.ground_truth import GroundTruth, Units
from auditor.traces.attacks.hash_inversion.guesses import TOP, AttackerKnowledge, attacker_knowledge
from auditor.traces.attacks.hash_inversion.likelihoods import AccessLog
from auditor.traces.attacks.sampling.arrays import index_in_sorted
from auditor.traces.segments import Flags

REPEATS = 5
DRAWS_PER_REPEAT = 800
"""Five repeats then give as many bootstrap draws as other intervals have."""
BLOCKS = 400
"""The bootstrap weighs this many random blocks of units, which gives the same spread for less work."""
BY_PERSON = TOP + 1
"""In a score, this column and the next repeat columns 0 and 1 with every user counting alike."""


@dataclass(frozen=True, eq=False)
class Halves:
    """One repeat's division of the units. All tables share it, so that one can be a covariate of another."""

    known: Flags
    block: Ints
    weights: Floats
    """Of the blocks: 1 in the first line, and then the draws of a Bayesian bootstrap."""


@dataclass(frozen=True, eq=False)
class TruthSplit:
    """One table under one repeat's halves."""

    truth: GroundTruth
    halves: Halves
    repeat: int
    known: Flags
    scored: Flags
    counts: Floats
    """For each value, its scored accesses."""
    knowledge: AttackerKnowledge

    def logs(self, covariates: list[Ints]) -> tuple[AccessLog, AccessLog]:
        """Return the attacker's own log of values, and the observed log of rows."""
        truth = self.truth
        baskets = [truth.query, truth.unit] if truth.units.split_by == "user" else [truth.query]

        def log(lines: Flags, item: Ints, counts: Floats) -> AccessLog:
            time = None if truth.time is None else truth.time[lines]
            together, beside = ([column[lines] for column in columns] for columns in (baskets, covariates))
            return AccessLog(item[truth.value[lines]], together, time, beside, counts)

        return (
            log(self.known, np.arange(len(truth.row)), self.knowledge.prior),
            log(self.scored, index_in_sorted(self.knowledge.rows, truth.row), self.knowledge.counts),
        )

    def ranks(self, guesses: Ints) -> Ints:
        """Return, for each scored access, the rank of its value among the guesses for its row."""
        return guess_ranks(guesses, self.knowledge, self.truth.row)[self._scored[0]]

    def score(self, guesses: Ints) -> Floats:
        """Score the guesses for each row, as `score_ranks` does."""
        return self.score_ranks(self.ranks(guesses))

    def score_ranks(self, ranks: Ints) -> Floats:
        """Return the shares of accesses that the constant guess, and the top 1 to TOP guesses, get right.

        The first line is for the data, and the others are bootstrap draws over units.
        """
        _, block, weight = self._scored
        commonest, commonest_by_person, people = self._totals
        within = np.bincount(block * (TOP + 1) + ranks, minlength=BLOCKS * (TOP + 1)).reshape(BLOCKS, -1)
        by_access = np.column_stack([commonest, within.cumsum(axis=1)])
        by_person = np.column_stack(
            [commonest_by_person, np.bincount(block, weight * (ranks == 0), BLOCKS), people]
        )
        totals = np.split(
            self.halves.weights @ np.hstack([by_access, by_person]), [by_access.shape[1]], axis=1
        )
        return np.hstack([ratio(sums[:, :-1], sums[:, -1:]) for sums in totals])

    def informative_units(self) -> int:
        """Count the scored units that read any value but the commonest."""
        informative = self.scored & (self.truth.value != self.knowledge.by_prior[0])
        return int(np.count_nonzero(np.bincount(self.truth.unit[informative])))

    @cached_property
    def _scored(self) -> tuple[Ints, Ints, Floats]:
        """The value, bootstrap block and weight by person of each scored access."""
        unit = self.truth.unit[self.scored]
        weight = 1 / np.bincount(unit)[unit] if self.truth.units.split_by == "user" else np.ones(len(unit))
        return self.truth.value[self.scored], self.halves.block[unit], weight

    @cached_property
    def _totals(self) -> list[Floats]:
        """For each block: the accesses that a blind guess names, the same by person, and the people."""
        value, block, weight = self._scored
        is_commonest = value == self._blind_guesses()
        return [
            np.bincount(block, each, BLOCKS).astype(float)
            for each in (is_commonest, weight * is_commonest, weight)
        ]

    def _blind_guesses(self) -> Ints:
        """Return the best guess for each scored access without its row. No protection hides its slot."""
        truth, commonest = self.truth, self.knowledge.by_prior[:1]
        if not truth.has_slots:
            return commonest
        cells, shape = (truth.age[self.known], truth.value[self.known]), (truth.age.max() + 1, len(truth.row))
        by_slot = sparse.csr_array((np.ones(len(cells[0])), cells), shape)
        return np.asarray(by_slot.argmax(axis=1)[truth.age[self.scored]])


def guess_ranks(guesses: Ints, knowledge: AttackerKnowledge, row_of_value: Ints) -> Ints:
    """Return each value's rank among the guesses for its true row, or TOP if it is not among them."""
    row, place = np.nonzero(guesses >= 0)
    value = guesses[row, place]
    right = row_of_value[value] == knowledge.rows[row]
    places = np.full(len(row_of_value), TOP)
    places[value[right]] = place[right]
    return places


def splits_of(truth: GroundTruth, settings: Settings, *, repeats: int = REPEATS) -> list[TruthSplit]:
    """Return the table under each repeat's halves; none if a half would be empty."""
    found = []
    for repeat, halves in enumerate(settings.cache.call(_halves, truth.units, settings)[:repeats]):
        known = halves.known[truth.unit]
        scored = ~known & truth.attacked
        prior, counts = (
            _prior(truth, known),
            np.bincount(truth.value[scored], minlength=len(truth.row)).astype(float),
        )
        if not (prior.any() and scored.any()):
            return []
        knowledge = attacker_knowledge(prior, truth.row, counts, settings.rng("ties of the prior", repeat))
        found.append(TruthSplit(truth, halves, repeat, known, scored, counts, knowledge))
    return found


def _halves(units: Units, settings: Settings) -> list[Halves]:
    found = []
    for repeat in range(REPEATS):
        rng = settings.rng("halves", repeat)
        block, side = np.divmod(rng.permutation(units.count), 2)
        weights = np.vstack([np.ones(BLOCKS), rng.standard_exponential((DRAWS_PER_REPEAT, BLOCKS))])
        found.append(Halves(side == 0, block % BLOCKS, weights))
    return found


def _prior(truth: GroundTruth, known: Flags) -> Floats:
    if truth.prior_file is not None:
        return truth.prior_file
    own = np.bincount(truth.value[known], minlength=len(truth.row)).astype(float)
    if truth.complete:
        return own
    # Of a sampled trace the attacker knows all that is not set aside, which the vocabulary has counted.
    set_aside = np.bincount(truth.value[~known], minlength=len(truth.row))
    return np.asarray(np.maximum(truth.totals - set_aside, own))
