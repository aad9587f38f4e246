"""Finding the recipe whose model answers most like the victim, when trained on the victim's training rows.

The target's `recipe` is tried first, then what the graph shows, then a few common families. So a wrong or
missing recipe costs time, but does not weaken the attack.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.models.candidates.margins import closeness, margins, quantile_ranks
from auditor.models.candidates.pool import candidates_of
from auditor.models.candidates.record import Candidates
from auditor.models.model import Model
from auditor.models.oracle import Answers, Victim
from auditor.models.recipes.cost import affordable, budget_for, fit_seconds
from auditor.models.recipes.fitting import as_answers, fit_models
from auditor.models.recipes.recipe import (
    CLASSIFIERS,
    REGRESSORS,
    Family,
    Recipe,
    linear_recipe,
    network_recipe,
    recipe_for,
)
from auditor.stats.intervals import Floats

if TYPE_CHECKING:
    from auditor.models.sources.onnx.graph import Graph

Ladders = Mapping[str, tuple[Sequence[Any], Any]]
"""For each parameter: the values to step through, and the library's default."""

RATES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
LEAF_ROWS = (1, 2, 3, 5, 10, 20, 50, 100)
HIDDEN: dict[Family, Ladders] = {
    "lightgbm": {"learning_rate": (RATES, 0.1), "min_child_samples": ((1, 5, 20, 50, 100, 200), 20)},
    "xgboost": {"learning_rate": (RATES, 0.3), "min_child_weight": ((0, 1, 3, 10, 30, 100), 1)},
    "forest": {"min_samples_leaf": (LEAF_ROWS, 1)},
    "tree": {"min_samples_leaf": (LEAF_ROWS, 1)},
    "network": {"max_iter": ((2, 5, 10, 20, 40, 80, 160), 20)},
    "svm": {"C": ((0.1, 1, 10, 100), 1)},
}
"""What a graph does not show."""
SIZES: dict[Family, Ladders] = {
    "lightgbm": {"num_leaves": ((4, 8, 16, 31, 63, 127), 31)},
    "xgboost": {"max_depth": ((2, 3, 4, 6, 8, 12), 6)},
}
"""What is unknown too in a black box."""

EXACT = 0.02
"""Below this distance a model is the victim but for rounding, and the search stops."""
STATED_SCATTER, GRAPH_SCATTER = 0.04, 0.1
"""How much further from the victim than from its own next seed a model may be, with no other family tried."""
MAX_GAP_ERROR = 0.03


@dataclass(frozen=True)
class Mismatch:
    """How far apart two models' answers are, as ranks from 0 to 1 within each class."""

    scatter: float
    """The mean difference for one candidate."""
    gap_error: float
    """The difference in how much better they fit members than others."""

    @property
    def distance(self) -> float:
        """Both in one figure. Scatter alone favours models that leak too little, so the gap counts double."""
        return self.scatter + 2 * self.gap_error


def recipe_of(model: Model, settings: Settings) -> Recipe:
    """Return the recipe that imitates the model best. It needs labelled training and holdout rows."""
    people, stated = candidates_of(model, settings), model.target.recipe
    return settings.cache.call(_best_recipe, people, model.bare, model.graph, stated)


def _best_recipe(people: Candidates, bare: Victim, graph: "Graph | None", stated: Recipe | None) -> Recipe:
    from auditor.models.recipes.from_graph import recipes_in  # a trace audit need not wait for onnx

    search = _Search(people, bare.answer(people.rows))
    if stated:
        _attempt_stated(search, stated, people.classes > 0)
        if search.explains(stated, STATED_SCATTER):
            return stated
    shown = recipes_in(graph, people.classes) if graph else []
    if not shown or not search.explains(search.tune(shown, HIDDEN), GRAPH_SCATTER):
        search.tune(list(_common_recipes(people.classes > 0)), HIDDEN, SIZES)
    return min(search.tried, key=search.attempt)


def _attempt_stated(search: "_Search", recipe: Recipe, classifies: bool) -> None:
    if recipe.estimator in (REGRESSORS if classifies else CLASSIFIERS):
        cause = f"the model is a {'classifier' if classifies else 'regressor'}, and this estimator is not"
        raise InputError(Problem(cause, key=("recipe",)))
    try:
        search.attempt(recipe)
    except Exception as error:  # each library has errors of its own, and a pipeline is the user's code
        # A pipeline sees raw values, and its message may quote them.
        reason = type(error).__name__ if recipe.takes_raw_features else str(error).partition("\n")[0]
        raise InputError(Problem(f"it cannot be fitted: {reason}", key=("recipe",))) from error


def _common_recipes(classifies: bool) -> Iterator[Recipe]:
    yield linear_recipe(classifies)
    for stem in (
        "lightgbm.LGBM",
        "xgboost.XGB",
        "sklearn.ensemble.RandomForest",
        "sklearn.ensemble.ExtraTrees",
    ):
        yield recipe_for(stem, classifies)
    yield network_recipe(classifies, (64,))


class _Search:
    """Fits recipes on the members, within the budget, and remembers how each did."""

    def __init__(self, people: Candidates, answers: Answers) -> None:
        self.tried: dict[Recipe, tuple[Mismatch, Floats]] = {}
        self._people, self._answers, self._budget = people, answers, budget_for(people).search
        codes = people.groupings[0].codes if people.classes else np.zeros(len(people), int)
        classes = (codes == code for code in np.unique(codes))
        self._classes = [rows for rows in classes if 0 < people.member[rows].mean() < 1] or [codes >= 0]
        self._victims_ranks = self._ranks(answers)

    def attempt(self, recipe: Recipe) -> float:
        """Return the recipe's distance from the victim, or infinity if it is not to be fitted."""
        if recipe not in self.tried:
            over = self._budget <= 0 or any(found.distance < EXACT for found, _ in self.tried.values())
            if over or not affordable(recipe, self._people):
                return np.inf
            ranks = self._fit(recipe, "imitation")
            self.tried[recipe] = self._mismatch(ranks, self._victims_ranks), ranks
        return self.tried[recipe][0].distance

    def explains(self, recipe: Recipe, scatter: float) -> bool:
        """Tell whether a tried recipe is within `scatter` of the victim, beyond its own randomness."""
        if recipe not in self.tried:
            return False
        found, ranks = self.tried[recipe]
        if found.gap_error > MAX_GAP_ERROR + self._people.member.sum() ** -0.5:
            return False
        return (
            found.scatter <= scatter
            or found.scatter <= scatter + self._mismatch(ranks, self._fit(recipe, "next seed")).scatter
        )

    def tune(self, starts: Sequence[Recipe], *unknown: Mapping[Family, Ladders]) -> Recipe:
        """From the best of `starts`, step along each unknown parameter for as long as that helps."""
        best = min(starts, key=self.attempt)
        for ladders in unknown:
            for name, (values, default) in ladders.get(best.family, {}).items():
                at = values.index(best.params.get(name, default))
                lower = self._climb(best, name, values[:at][::-1])
                best = self._climb(best, name, values[at + 1 :]) if lower is best else lower
        return best

    def _climb(self, recipe: Recipe, name: str, values: Sequence[Any]) -> Recipe:
        for value in values:
            if self.attempt(other := recipe.with_params(**{name: value})) >= self.attempt(recipe):
                break
            recipe = other
        return recipe

    def _fit(self, recipe: Recipe, purpose: str) -> Floats:
        cheap = affordable(recipe, self._people) or recipe
        self._budget -= fit_seconds(cheap, self._people)
        (raw,) = fit_models(cheap, self._people, self._people.member[None], purpose).answers
        return self._ranks(as_answers(raw, raw, self._answers))

    def _ranks(self, answers: Answers) -> Floats:
        fit = closeness(self._people, margins(self._people, answers)).round(3)  # keeps ties tied
        ranks = np.zeros(len(fit))
        for rows in self._classes:
            ranks[rows] = quantile_ranks(fit[rows], fit[rows])
        return ranks

    def _mismatch(self, ranks: Floats, others: Floats) -> Mismatch:
        apart, member = ranks - others, self._people.member
        scatters = [abs(apart[rows]).mean() for rows in self._classes]
        gaps = [abs(apart[rows & member].mean() - apart[rows & ~member].mean()) for rows in self._classes]
        # A rare class counts for more than its rows, as its people are the most exposed.
        weights = [rows.sum() ** 0.5 for rows in self._classes]
        return Mismatch(
            float(np.average(scatters, weights=weights)), float(np.average(gaps, weights=weights))
        )
