"""The record of the candidates, with their folds, samples and groups."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from auditor.core.kinds import Settings
from auditor.models.candidates.groups import Grouping, finer_groups
from auditor.models.candidates.persons import Codes
from auditor.models.candidates.sampling import sample_by_group
from auditor.models.data.features import Feature, Rows
from auditor.stats.intervals import MIN_SCORED, Floats
from auditor.stats.worst_group import Group

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidates:
    """Members and non-members in random order. Nothing in it but `member` and `source` tells them apart."""

    rows: Rows
    labels: Floats
    """Class indices, or a regressor's true values on the scale of its answers."""
    member: Mask
    source: Codes
    """Each row's place in its own file's `Examples`."""
    persons: Codes
    weights: Floats
    """How many people of the files each row's person stands for: 1 unless they were sampled."""
    groupings: tuple[Grouping, ...]
    """By label, then by each sensitive feature."""
    features: tuple[Feature, ...]
    classes: int
    """0 for a regressor."""
    seed: int
    background: "Candidates | None" = None
    """Rows that the victim may not be asked about. Reference models train on them too, to be of its size."""
    shared_rows: int = 0
    """Holdout rows that were left out, as their person is in the training file too."""
    incomplete: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def rng(self, *purpose: object) -> np.random.Generator:
        """Return the audit's random stream for one purpose."""
        return Settings(seed=self.seed).rng("candidates", *purpose)

    def take(self, chosen: Codes, weights: Floats) -> "Candidates":
        """Return some of the rows, whose people each stand for `weights` times as many as before."""
        return replace(
            self,
            rows=self.rows[chosen],
            labels=self.labels[chosen],
            member=self.member[chosen],
            source=self.source[chosen],
            persons=np.unique(self.persons[chosen], return_inverse=True)[1],
            weights=self.weights[chosen] * weights,
            groupings=tuple(each.take(chosen) for each in self.groupings),
        )

    def sample(self, members: int, others: int, *purpose: object) -> tuple[Codes, Floats]:
        """Choose at most so many rows of each file, by person and by group, and return them with weights."""
        rng, weights = self.rng("sample", *purpose), np.zeros(len(self))
        for side, limit in ((self.member, members), (~self.member, others)):
            codes = [grouping.codes[side] for grouping in self.groupings]
            weights[side] = sample_by_group(self.persons[side], codes, limit, rng)
        return np.flatnonzero(weights), weights[weights > 0]

    def folds(self, count: int, *purpose: object, strata: Codes | None = None) -> Codes:
        """Return each row's fold. A person's rows share one, and each has its share of every label."""
        first = self.first_rows
        strata = self.groupings[0].codes if strata is None else strata
        rng = self.rng("folds", *purpose)
        turn = np.argsort(np.lexsort((rng.random(len(first)), strata[first])))
        return np.asarray((turn + rng.integers(count)) % count)[self.persons]

    @cached_property
    def first_rows(self) -> Codes:
        """One row of each person."""
        return np.unique(self.persons, return_index=True)[1]

    @cached_property
    def groups(self) -> list[Group]:
        """Everyone, the groups of every grouping, and finer cuts of those."""
        everyone = Group("everyone", np.arange(len(self)), len(self.first_rows))
        main = [group for each in self.groupings for group in each.groups(self.persons, self.member)]
        return [everyone, *main, *finer_groups(self.groupings, self.persons)]

    @property
    def training_size(self) -> int:
        """The rows that a reference model is trained on, roughly."""
        return int(self.member.sum()) + (self.background.training_size if self.background else 0)

    @property
    def too_few(self) -> str | None:
        """Why no attack can be scored on so few people, if that is so."""
        people = self.member[self.first_rows]
        if (fewest := min(people.sum(), (~people).sum())) >= MIN_SCORED:
            return None
        if self.shared_rows:
            return "The people in the holdout file are in the training file too. Split the files by person."
        return f"One of the files has only {fewest} people, and {MIN_SCORED} are needed. Add rows."
