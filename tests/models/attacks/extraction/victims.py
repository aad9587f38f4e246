"""Small synthetic victims for the extraction tests."""

import numpy as np
from scipy.special import softmax

from auditor.models.data.features import Feature, Statistics
from auditor.models.exposure import expose
from auditor.models.model import Examples
from auditor.models.oracle import Answers, Api, Oracle, Victim
from auditor.models.target import Exposure
from benchmarks.frames import model_around

STATISTICS = Statistics(
    (
        Feature("age", 40, 10, 0.5, 80.5),
        Feature("income", 5000, 1000, 1000.5, 9000.5),
        Feature("debt", 0, 1, -4.5, 4.5),
        Feature("region", categories=("north", "south", "west"), shares=(0.5, 0.3, 0.2)),
    )
)


def real_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.normal([40, 5000, 0], [10, 1000, 1], (count, 3))
    return np.column_stack([numbers, rng.choice(3, count, p=[0.5, 0.3, 0.2])])


def linear(rows):
    age, income, debt, region = np.nan_to_num(rows).T
    return (age - 40) / 10 + (income - 5000) / 700 - debt + (region == 1) - 0.3


def boxes(rows):
    return 3.0 * ((rows[:, 0] > 37) & (rows[:, 1] < 5600)) + (rows[:, 3] == 2) - 2


def noise(rows):
    """Nothing about one row follows from any other."""
    return np.sin(1e5 * rows[:, :3].sum(axis=1))


def classifier(*logits, threshold=None):
    """The first class has the logit 0."""

    def answer(rows):
        shares = softmax(np.column_stack([np.zeros(len(rows)), *(logit(rows) for logit in logits)]), axis=1)
        return Answers(shares.argmax(axis=1) if threshold is None else 1 * (shares[:, 1] > threshold), shares)

    return Victim(Api("probabilities", tuple("abcdef"[: len(logits) + 1])), answer)


def regressor(value):
    return Victim(Api("value"), lambda rows: Answers(value(rows)))


def model_of(bare, *, holdout=400, **exposure):
    rows = real_rows(holdout)
    examples = Examples(rows, bare.answer(rows).predictions) if holdout else None
    return model_around(bare, STATISTICS, examples, **exposure)


def copy_of(extract, bare, budget, statistics=STATISTICS, **exposure):
    oracle = Oracle(expose(bare, Exposure(**exposure)), budget)
    return extract([oracle], statistics, [budget], np.random.default_rng(0))[budget][0]


def disagreement(substitute, bare, rows=None):
    rows = real_rows(3000) if rows is None else rows
    return (substitute(rows).predictions != bare.answer(rows).predictions).mean()
