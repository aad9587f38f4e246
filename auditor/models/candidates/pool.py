"""The pool of candidates, and how it is drawn from a target's two files."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from auditor.core.kinds import Settings
from auditor.models.candidates.groups import Grouping, by_feature, by_label, finer_groups
from auditor.models.candidates.label_scale import LabelScale, find_label_scale
from auditor.models.candidates.persons import Codes, identical_rows, looks_repeated
from auditor.models.candidates.sampling import sample_by_group
from auditor.models.data.features import Feature, Rows
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim
from auditor.stats.intervals import MIN_SCORED, Floats
from auditor.stats.worst_group import Group

Mask = NDArray[np.bool_]

MAX_ROWS = 250_000
"""From each file. Shadow models are most faithful on all rows, so only larger files are sampled."""
MAX_HOLDOUT_RATIO = 4
"""Holdout rows for each training row. With more, few shadow models would have seen each person."""
REPEATED = (
    "Many rows share most of their values with another row, as the rows of one person do. Give the column "
    "that says who is who as `person` (a row number, if no two rows are one person), and split by person."
)
SEVERAL_IDS = (
    "Many rows share their label and most of their values with a row of another `person`, so one person "
    "seems to have several ids. Give each the same id in both files, and split by person."
)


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
    def too_few(self) -> str | None:
        """Why no attack can be scored on so few people, if that is so."""
        people = self.member[self.first_rows]
        if (fewest := min(people.sum(), (~people).sum())) >= MIN_SCORED:
            return None
        if self.shared_rows:
            return "The people in the holdout file are in the training file too. Split the files by person."
        return f"One of the files has only {fewest} people, and {MIN_SCORED} are needed. Add rows."


def missing_input(model: Model) -> str | None:
    """Say what the target lacks for attacks on its training rows, if anything."""
    if model.training is None or model.holdout is None:
        return "Add `training` and `holdout` to the target: rows that the model was, and was not, trained on."
    if model.training.labels is None or model.holdout.labels is None:
        return "Add `label` to the target: the column of both files that holds the true answer."
    return None


def candidates_of(model: Model, settings: Settings) -> Candidates:
    """Return the model's candidates. A mitigated model gets the same object, so shadows are shared."""
    assert model.training and model.holdout  # noqa: PT018
    features = tuple(
        replace(feature, categories=model.vocabulary.get(feature.name, feature.categories))
        for feature in model.statistics.features
    )
    label = (model.target and model.target.label) or "label"
    # Two thirds of an endpoint's allowance are kept for altered copies of the rows.
    limit = min(2 * MAX_ROWS, model.allowance.membership // 3)
    files, classes = (model.training, model.holdout), model.class_names
    people = settings.cache.call(
        _pooled, files, features, classes, label, model.sensitive, limit, settings.seed
    )
    if people.classes or people.too_few:
        return people
    answers = settings.cache.call(answers_of, model.bare, people)
    return settings.cache.call(
        _rescaled,
        people,
        find_label_scale(people.labels, np.asarray(answers.predictions, float), people.member),
    )


def answers_of(victim: Victim, people: Candidates) -> Answers:
    """Ask the victim about every candidate."""
    return victim.answer(people.rows)


def _rescaled(people: Candidates, scale: LabelScale) -> Candidates:
    return replace(people, labels=scale(people.labels))


def _pooled(
    files: tuple[Examples, Examples],
    features: tuple[Feature, ...],
    classes: tuple[str, ...],
    label: str,
    sensitive: tuple[str, ...],
    limit: int,
    seed: int,
) -> Candidates:
    rows = np.vstack([each.rows for each in files])
    labels = np.concatenate([np.asarray(each.labels, float) for each in files])
    member = np.arange(len(rows)) < len(files[0].rows)
    stated = [each.persons for each in files if each.persons is not None]
    persons = np.concatenate(stated) if stated else identical_rows(rows)
    columns = {feature.name: (feature, values) for feature, values in zip(features, rows.T, strict=True)}
    shared = ~member & np.isin(persons, persons[member])
    everyone = Candidates(
        rows=rows,
        labels=labels,
        member=member,
        source=np.concatenate([np.arange(len(each.rows)) for each in files]),
        persons=persons,
        weights=np.ones(len(rows)),
        groupings=(by_label(label, labels, classes), *(by_feature(*columns[name]) for name in sensitive)),
        features=features,
        classes=len(classes),
        seed=seed,
        shared_rows=int(shared.sum()),
    )
    usable = ~shared & (labels >= 0 if classes else True)
    people = everyone.take(everyone.rng("order").permutation(np.flatnonzero(usable)), np.ones(1))
    if people.too_few:
        return people
    first = np.sort(people.first_rows)
    if looks_repeated(people.rows[first], people.groupings[0].codes[first] if stated else None):
        people = replace(people, incomplete=SEVERAL_IDS if stated else REPEATED)
    members, others = int(people.member.sum()), int((~people.member).sum())
    wanted_members = min(members, MAX_ROWS, max(limit // 2, limit - others))
    wanted_others = min(others, MAX_ROWS, limit - wanted_members, MAX_HOLDOUT_RATIO * members)
    if (wanted_members, wanted_others) == (members, others):
        return people
    return people.take(*people.sample(wanted_members, wanted_others))
