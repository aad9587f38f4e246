"""A training recipe: an estimator from a fixed list, and its parameters in that library's own terms."""

import importlib
from typing import Any, Literal, Self

from pydantic import PrivateAttr, field_validator, model_validator

from auditor.core.documents import suggestion
from auditor.core.records import Record

Family = Literal[
    "lightgbm",
    "xgboost",
    "boosting",
    "hist_boosting",
    "forest",
    "tree",
    "network",
    "linear",
    "svm",
    "neighbours",
    "other",
]
Scalar = bool | int | float | str | None
Param = Scalar | tuple[Scalar, ...] | dict[int | str, float]

PAIRS: dict[str, Family] = {
    "lightgbm.LGBM": "lightgbm",
    "xgboost.XGB": "xgboost",
    "sklearn.ensemble.GradientBoosting": "boosting",
    "sklearn.ensemble.HistGradientBoosting": "hist_boosting",
    "sklearn.ensemble.RandomForest": "forest",
    "sklearn.ensemble.ExtraTrees": "forest",
    "sklearn.tree.DecisionTree": "tree",
    "sklearn.neural_network.MLP": "network",
    "sklearn.neighbors.KNeighbors": "neighbours",
}
"""Each name stands for a `...Classifier` and a `...Regressor`."""
CLASSIFIERS: dict[str, Family] = {f"{stem}Classifier": family for stem, family in PAIRS.items()} | {
    "sklearn.linear_model.LogisticRegression": "linear",
    "sklearn.svm.SVC": "svm",
}
REGRESSORS: dict[str, Family] = {f"{stem}Regressor": family for stem, family in PAIRS.items()} | {
    "sklearn.linear_model.LinearRegression": "linear",
    "sklearn.linear_model.Ridge": "linear",
    "sklearn.linear_model.Lasso": "linear",
    "sklearn.linear_model.ElasticNet": "linear",
    "sklearn.svm.SVR": "svm",
}
ESTIMATORS = CLASSIFIERS | REGRESSORS
"""All that a target file can name. It never imports or runs anything else."""

LIGHTGBM_EXTRAS = (
    *("bagging_fraction", "bagging_freq", "feature_fraction", "feature_fraction_bynode", "extra_trees"),
    *("lambda_l1", "lambda_l2", "min_data_in_leaf", "min_gain_to_split", "min_sum_hessian_in_leaf"),
    *("is_unbalance", "scale_pos_weight", "max_bin", "max_delta_step", "path_smooth", "verbose", "verbosity"),
    "force_col_wise",
)
"""LightGBM takes any keyword, and some open files or sockets. These are the ones that only shape the fit."""


class Recipe(Record):
    """How the model was trained, so that the audit can train shadow models like it."""

    estimator: str
    """Such as lightgbm.LGBMClassifier or sklearn.ensemble.RandomForestRegressor."""
    params: dict[str, Param] = {}
    """The arguments of its constructor."""
    _template: Any = PrivateAttr(None)

    @field_validator("estimator")
    @classmethod
    def _listed(cls, name: str) -> str:
        if name not in ESTIMATORS:
            raise ValueError(
                f"not an estimator that the audit can train; {suggestion(name, list(ESTIMATORS))}"
            )
        return name

    @model_validator(mode="after")
    def _known_params(self) -> Self:
        new_estimator(self, 0)
        return self

    @classmethod
    def from_estimator(cls, estimator: Any) -> "Recipe":
        """Return the recipe of any scikit-learn estimator. Only Python callers can give one."""
        kind = type(estimator)
        library = kind.__module__.partition(".")[0]
        listed = (
            name for name in ESTIMATORS if name.startswith(library) and name.endswith(f".{kind.__name__}")
        )
        params: dict[str, Param] = {
            name: value
            for name, value in estimator.get_params(deep=False).items()
            if isinstance(value, Scalar | tuple)
        }
        recipe = cls.model_construct(estimator=next(listed, kind.__name__), params=params)
        recipe._template = estimator
        return recipe

    def __hash__(self) -> int:
        return hash((self.estimator, *sorted(self.params)))

    @property
    def family(self) -> Family:
        """The kind of learner, which a classifier and a regressor share."""
        return ESTIMATORS.get(self.estimator, "other")

    @property
    def takes_raw_features(self) -> bool:
        """Whether it is a pipeline, which does its own encoding."""
        return hasattr(self._template, "steps")

    def with_params(self, **changes: Param) -> Self:
        """Return the same recipe with some parameters changed."""
        return self.model_copy(update={"params": self.params | changes})


def recipe_for(stem: str, classifies: bool, **params: Param) -> Recipe:
    """Return the classifier's or the regressor's recipe for one of `PAIRS`."""
    return Recipe.model_construct(
        estimator=stem + ("Classifier" if classifies else "Regressor"), params=params
    )


def linear_recipe(classifies: bool) -> Recipe:
    """Return the recipe of a lightly penalised linear model."""
    name = "LogisticRegression" if classifies else "Ridge"
    return Recipe.model_construct(estimator=f"sklearn.linear_model.{name}")


def network_recipe(classifies: bool, hidden: tuple[int, ...]) -> Recipe:
    """Return a network's recipe, with a middling number of epochs from which imitation can go either way."""
    # At ten times scikit-learn's default rate, it fits as closely in far fewer epochs.
    stem = "sklearn.neural_network.MLP"
    return recipe_for(stem, classifies, hidden_layer_sizes=hidden, max_iter=20, learning_rate_init=0.01)


def new_estimator(recipe: Recipe, seed: int) -> Any:
    """Return the unfitted estimator: seeded, quiet, and on one CPU thread.

    Raises `ValueError` for a parameter that the estimator does not have.
    """
    from sklearn.base import clone

    if recipe._template is not None:
        estimator = clone(recipe._template)
    else:
        module, _, name = recipe.estimator.rpartition(".")
        estimator = getattr(importlib.import_module(module), name)()
    known = [*estimator.get_params(), *(LIGHTGBM_EXTRAS if recipe.family == "lightgbm" else ())]
    if unknown := [name for name in recipe.params if name not in known]:
        raise ValueError(f"it has no parameter '{unknown[0]}'; {suggestion(unknown[0], known)}")
    # XGBoost's early stopping needs rows set aside, which a recipe does not describe.
    fixed = {
        "random_state": seed,
        "n_jobs": 1,
        "device": "cpu",
        "early_stopping_rounds": None,
        "verbose": False,
    }
    if recipe.family == "lightgbm":
        fixed |= {"verbose": -1, "verbosity": -1, "force_col_wise": True}  # else it picks by timing
    elif recipe.family == "linear":
        del fixed["n_jobs"]  # scikit-learn is removing it there
    own = {name: fixed[last] for name in known if (last := name.rpartition("__")[2]) in fixed}
    return estimator.set_params(**recipe.params | own)
