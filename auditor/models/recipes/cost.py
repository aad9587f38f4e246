"""What a fit costs, and a cheaper recipe where it costs too much.

Costs are estimated from sizes and never timed, so that results do not depend on the machine. The unit is
about one CPU second, and the coefficients are rough figures for each library.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import log2

from auditor.models.candidates.record import Candidates
from auditor.models.recipes.recipe import Recipe

MAX_FOREST = 40
"""Trees in a shadow forest. More would only smooth what averaging over the shadows smooths anyway."""
MAX_RATE = 0.5


@dataclass(frozen=True)
class Budget:
    """The CPU seconds that the audit of one model may spend on imitating it."""

    fit: float
    shadows: float
    search: float


def budget_for(people: Candidates) -> Budget:
    """Return a budget that grows with the rows, and more slowly than they do."""
    rows = people.training_size
    return Budget(fit=2 + rows / 20_000, shadows=15 + rows / 5000, search=8 + rows / 10_000)


def fit_seconds(recipe: Recipe, people: Candidates) -> float:
    """Estimate the cost of fitting the recipe on the members and asking it about all candidates."""
    rows, width = people.training_size, len(people.features)
    columns = sum(len(feature.categories) or 1 for feature in people.features)
    outputs, length = people.classes if people.classes > 2 else 1, _length(recipe)
    depth = _number(recipe, "max_depth", 0)
    match recipe.family:
        case "forest" | "tree":
            tried = width**0.5 if people.classes and recipe.family == "forest" else width
            return length * (7e-4 + 1.5e-8 * rows * min(depth or 99, log2(rows)) * tried)
        case "boosting":
            return length * outputs * 5e-8 * rows * width * (depth or 3)
        case "network":
            hidden = recipe.params.get("hidden_layer_sizes", 100)
            sizes = [columns, *(hidden if isinstance(hidden, tuple) else [hidden]), outputs]
            weights = sum(float(a) * float(b) for a, b in pairwise(sizes))
            return length * rows * (1.5e-6 + 2e-10 * weights)
        case "linear":
            return 5e-8 * rows * columns * outputs
        case "svm":
            return 2e-9 * rows * len(people) * (columns + 30)
        case "neighbours":
            return 1e-10 * rows * len(people) * (columns + 30)
    leaves = _number(recipe, "num_leaves", 31)
    return length * outputs * (1e-5 * leaves + rows * (2e-7 + 2e-9 * (width + columns / 10)))


def affordable(recipe: Recipe, people: Candidates) -> Recipe | None:
    """Return the recipe, with fewer trees or epochs if it costs too much; None if it cannot be fitted."""
    share, length = budget_for(people).fit / fit_seconds(recipe, people), _length(recipe)
    if recipe.family == "forest":
        return recipe.with_params(n_estimators=int(min(length, MAX_FOREST, max(length * share, 2))))
    if recipe.family == "neighbours" and _number(recipe, "n_neighbors", 5) > people.training_size // 2:
        return None  # a stand-in would have fewer rows than that
    if share >= 1 or recipe.family in ("other", "linear", "tree"):
        return recipe
    shorter = max(int(length * share), 2)
    if recipe.family == "network":
        return recipe.with_params(max_iter=shorter)
    if recipe.family in ("svm", "neighbours"):
        return recipe if share > 1 / 4 else None
    # Boosting depends mostly on the product of its rounds and its learning rate.
    rate = _number(recipe, "learning_rate", 0.3 if recipe.family == "xgboost" else 0.1)
    rounds = "max_iter" if recipe.family == "hist_boosting" else "n_estimators"
    return recipe.with_params(
        **{rounds: shorter}, learning_rate=max(rate, min(rate * length / shorter, MAX_RATE))
    )


def _length(recipe: Recipe) -> float:
    """Return the number of trees or epochs."""
    if recipe.family == "tree":
        return 1
    return _number(
        recipe, "n_estimators", _number(recipe, "max_iter", 200 if recipe.family == "network" else 100)
    )


def _number(recipe: Recipe, name: str, default: float) -> float:
    value = recipe.params.get(name)
    return value if isinstance(value, int | float) and value > 0 else default
