"""How the candidates are drawn from a target's two files."""

from dataclasses import replace

import numpy as np

from auditor.core.kinds import Settings
from auditor.models.candidates.groups import by_feature, by_label
from auditor.models.candidates.label_scale import LabelScale, find_label_scale
from auditor.models.candidates.persons import identical_rows, looks_repeated
from auditor.models.candidates.record import Candidates
from auditor.models.data.features import Feature
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers, Victim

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
    label = model.target.label or "label"
    # Two thirds of an endpoint's allowance are kept for altered copies of the rows.
    limit = min(2 * MAX_ROWS, model.allowance.membership // 3)
    files, classes = (model.training, model.holdout), model.class_names
    people = settings.cache.call(
        _pooled, files, features, classes, label, model.sensitive, limit, settings.seed
    )
    if people.classes or people.too_few:
        return people
    return settings.cache.call(_rescaled, people, settings.cache.call(_label_scale, people, model.bare))


def answers_of(victim: Victim, people: Candidates) -> Answers:
    """Ask the victim about every candidate."""
    return victim.answer(people.rows)


def _label_scale(people: Candidates, bare: Victim) -> LabelScale:
    return find_label_scale(
        people.labels, np.asarray(bare.answer(people.rows).predictions, float), people.member
    )


def _rescaled(people: Candidates, scale: LabelScale) -> Candidates:
    background = people.background and _rescaled(people.background, scale)
    return replace(people, labels=scale(people.labels), background=background)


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
    return _within(people, limit)


def _within(people: Candidates, limit: int) -> Candidates:
    """Return at most `limit` of the rows, with the others as their background."""
    members, others = int(people.member.sum()), int((~people.member).sum())
    wanted_members = min(members, MAX_ROWS, max(limit // 2, limit - others))
    wanted_others = min(others, MAX_ROWS, limit - wanted_members, MAX_HOLDOUT_RATIO * members)
    if (wanted_members, wanted_others) == (members, others):
        return people
    chosen, weights = people.sample(wanted_members, wanted_others)
    rest = np.flatnonzero(~np.isin(people.persons, people.persons[chosen]))[: max(MAX_ROWS - len(chosen), 0)]
    background = people.take(rest, np.ones(1)) if people.member[rest].any() else None
    return replace(people.take(chosen, weights), background=background)
