"""The people whom membership and attribute inference are scored on, and models of what is usual for them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from auditor.core.kinds import Settings
from auditor.core.measurements import Facts
from auditor.models.data.encoding import encoding
from auditor.models.data.features import Feature, Rows
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers
from auditor.stats.intervals import MIN_SCORED, Floats

MAX_PEOPLE = 4000
"""From each file. The AUC is then known to about 0.02."""
TREES = 64


@dataclass(frozen=True, eq=False)
class Candidates:
    """Members and non-members in one pool. Nothing in it but `member` tells them apart."""

    rows: Rows
    labels: Floats
    member: NDArray[np.bool_]
    features: tuple[Feature, ...]
    classes: int
    """0 for a regressor."""
    seed: int

    @property
    def outcomes(self) -> Floats:
        """The labels, one-hot or standardised."""
        if self.classes:
            return np.asarray(self.labels[:, None] == np.arange(self.classes), float)
        return np.reshape((self.labels - self.labels.mean()) / (self.labels.std() or 1), (-1, 1))

    @property
    def facts(self) -> Facts:
        """The size of each side, for the report."""
        return {"members": int(self.member.sum()), "non_members": int((~self.member).sum())}

    def closeness(self, answers: Answers) -> Floats:
        """From 0 to 1, how well each answer fits the person's true label."""
        if not self.classes:
            return np.exp(-abs(answers.predictions - self.labels) / (self.labels.std() or 1))
        if answers.probabilities is None:
            return np.asarray(answers.predictions == self.labels, float)
        return np.asarray((answers.probabilities * self.outcomes).sum(axis=1).clip(0, 1))


def out_of_sample_predictions(
    people: Candidates, predicted: Literal["label", "membership"]
) -> tuple[Floats, Floats]:
    """Return a forest's and a ridge model's prediction for each person, learnt from the others alone."""
    if predicted == "label":
        inputs = encoding(people.features)(people.rows).clip(-10, 10)
        return _forest(inputs, people.outcomes, 1, people.seed), _ridge(inputs, people.outcomes)
    return predictions_from_rest(people, people.member[:, None].astype(float), hidden=None)


def predictions_from_rest(people: Candidates, truth: Floats, *, hidden: int | None) -> tuple[Floats, Floats]:
    """Predict `truth` out of sample from the label and all features but the `hidden` one."""
    encode = encoding(people.features)
    seen = encode(people.rows)[:, encode.feature != hidden].clip(-10, 10)
    inputs = np.column_stack([seen, people.outcomes])
    return _forest(inputs, truth, 5, people.seed), _ridge(inputs, truth)


def missing_input(model: Model) -> str | None:
    """Say what the target lacks for attacks on its training rows, if anything."""
    if model.training is None or model.holdout is None:
        return "Add `training` and `holdout` to the target: rows that the model was, and was not, trained on."
    if model.training.labels is None or model.holdout.labels is None:
        return "Add `label` to the target: the column of both files that holds the true answer."
    return None


def too_few(people: Candidates) -> str | None:
    """Say so if either file has too few rows to score an attack on."""
    fewest = min(people.member.sum(), (~people.member).sum())
    if fewest >= MIN_SCORED:
        return None
    return f"The training or the holdout file has only {fewest} rows, and {MIN_SCORED} are needed. Add rows."


def pool(model: Model, settings: Settings) -> Candidates:
    """Sample members and non-members. A mitigated model gets the same sample, and shares its results."""
    files, classes = (model.training, model.holdout), len(model.bare.api.classes)
    return settings.cache.call(_pooled, files, model.statistics.features, classes, settings.seed)


def _pooled(
    files: tuple[Examples | None, ...], features: tuple[Feature, ...], classes: int, seed: int
) -> Candidates:
    rng = Settings(seed=seed).rng("people")
    members, others = (_sample(examples, rng) for examples in files)
    pooled = np.vstack([members, others])
    order = rng.permutation(len(pooled))
    return Candidates(
        rows=pooled[order, :-1],
        labels=pooled[order, -1],
        member=order < len(members),
        features=features,
        classes=classes,
        seed=int(rng.integers(2**31)),
    )


def log_odds(shares: Floats, floor: float) -> Floats:
    """Return log(p / (1 - p)), with p held at least `floor` from 0 and 1."""
    clipped = shares.clip(floor, 1 - floor)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _sample(examples: Examples | None, rng: np.random.Generator) -> Floats:
    assert examples
    assert examples.labels is not None
    chosen = rng.permutation(np.flatnonzero(np.isfinite(examples.labels)))[:MAX_PEOPLE]
    return np.column_stack([examples.rows[chosen], examples.labels[chosen]])


def _forest(inputs: Floats, truth: Floats, leaf: int, seed: int) -> Floats:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(
        TREES, min_samples_leaf=leaf, max_features="sqrt", oob_score=True, random_state=seed, n_jobs=-1
    )
    forest.fit(inputs, truth if truth.shape[1] > 1 else truth[:, 0])
    return np.reshape(forest.oob_prediction_, truth.shape)


def _ridge(inputs: Floats, truth: Floats) -> Floats:
    """Leave-one-out, in closed form."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    solved = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T).T
    leverage = (solved * design).sum(axis=1, keepdims=True)
    return np.asarray(truth - (truth - design @ (solved.T @ truth)) / (1 - leverage))
