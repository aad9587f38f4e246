"""The people whom membership and attribute inference are scored on, and models of what is usual for them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.core.kinds import Settings
from auditor.core.measurements import Facts
from auditor.core.memo import once
from auditor.models.data.encoding import encoding
from auditor.models.data.features import Feature, Rows
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers
from auditor.stats.intervals import MIN_SCORED, Floats

MAX_PEOPLE = 4000
"""From each file. The AUC is then known to about 0.02."""
TREES = 64


@dataclass(frozen=True)
class People:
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
        return {"members": int(self.member.sum()), "non_members": int((~self.member).sum())}

    def closeness(self, answers: Answers) -> Floats:
        """From 0 to 1, how well each answer fits the person's true label."""
        if not self.classes:
            return np.exp(-abs(answers.predictions - self.labels) / (self.labels.std() or 1))
        if answers.probabilities is None:
            return np.asarray(answers.predictions == self.labels, float)
        return np.asarray((answers.probabilities * self.outcomes).sum(axis=1).clip(0, 1))

    def guess(
        self, what: str, truth: Floats, *, hidden: int | None = None, leaf: int = 1
    ) -> tuple[Floats, Floats]:
        """A forest's and a linear model's guess of each person's `truth`, learnt from the others alone.

        They see the features but the `hidden` one, and the label unless that is `what` they guess.
        """

        def learn() -> tuple[Floats, Floats]:
            encode = encoding(self.features)
            seen = encode(self.rows)[:, encode.feature != hidden].clip(-10, 10)
            inputs = seen if what == "label" else np.column_stack([seen, self.outcomes])
            return _forest(inputs, truth, leaf, self.seed), _ridge(inputs, truth)

        return once(self, what, learn)


def missing_input(model: Model) -> str | None:
    if model.training is None or model.holdout is None:
        return "Add `training` and `holdout` to the target: rows that the model was, and was not, trained on."
    if model.training.labels is None or model.holdout.labels is None:
        return "Add `label` to the target: the column of both files that holds the true answer."
    return None


def too_few(people: People) -> str | None:
    fewest = min(people.member.sum(), (~people.member).sum())
    if fewest >= MIN_SCORED:
        return None
    return f"The training or the holdout file has only {fewest} rows, and {MIN_SCORED} are needed. Add rows."


def pool(model: Model, settings: Settings) -> People:
    """What is learnt of them without the victim stays true when a mitigation replaces the victim."""
    return once(model.training, ("people", settings.seed), lambda: _pooled(model, settings.rng("people")))


def _pooled(model: Model, rng: np.random.Generator) -> People:
    members, others = (_sample(examples, rng) for examples in (model.training, model.holdout))
    pooled = np.vstack([members, others])
    order = rng.permutation(len(pooled))
    return People(
        rows=pooled[order, :-1],
        labels=pooled[order, -1],
        member=order < len(members),
        features=model.statistics.features,
        classes=len(model.bare.api.classes),
        seed=int(rng.integers(2**31)),
    )


def log_odds(shares: Floats, floor: float) -> Floats:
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
