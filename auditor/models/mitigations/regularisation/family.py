"""Decide which estimator a model is retrained with."""

from auditor.models.model import Model
from auditor.models.recipes.from_graph import recipes_in
from auditor.models.recipes.recipe import Recipe, linear_recipe, recipe_for
from auditor.models.sources.onnx.graph import Graph, attribute

KEPT_PARAMS = (
    *("class_weight", "is_unbalance", "scale_pos_weight", "monotone_constraints", "monotonic_cst"),
    *("activation", "hidden_layer_sizes"),
)
"""What a recipe says of the model's purpose and shape, and not of how closely it fits."""
WITHOUT_GAPS = ("boosting", "linear", "network")
"""The families that take no missing value."""


def own_estimator(model: Model, *, gaps: bool) -> Recipe | None:
    """Return the estimator that the target states or the graph shows. `gaps`: some features are missing."""
    recipe = model.target.recipe
    if recipe is None and model.graph:
        recipe = _shown_by(model.graph, len(model.bare.api.classes))
    if recipe is None or recipe.family == "other" or (gaps and recipe.family in WITHOUT_GAPS):
        return None
    if recipe.family == "hist_boosting" and model.access == "file":
        return None  # it cannot sample rows, so its leaves could be solved for the members
    return Recipe(
        estimator=recipe.estimator, params={k: v for k, v in recipe.params.items() if k in KEPT_PARAMS}
    )


def other_estimators(classes: int, *, gaps: bool) -> list[Recipe]:
    """Return recipes to try where the model's own family is unknown, keeps training rows or cannot pass.

    `classes` is 0 for a regressor. `gaps` means missing values, which a linear model refuses.
    """
    return [recipe_for("lightgbm.LGBM", classes > 0), *([] if gaps else [linear_recipe(classes > 0)])]


def _shown_by(graph: Graph, classes: int) -> Recipe | None:
    recipe = next(iter(recipes_in(graph, classes)), None)
    # For shadow models, LightGBM stands in for scikit-learn's boosting. A replacement needs the real one.
    if recipe and recipe.family == "lightgbm" and graph.proto.producer_name == "skl2onnx":
        # LightGBM in a pipeline has that exporter too, but keeps its starting value in its first tree.
        for node in graph.proto.graph.node:
            if attribute(node, "base_values"):
                routes_gaps = any(attribute(node, "nodes_missing_value_tracks_true") or ())
                return recipe_for(
                    f"sklearn.ensemble.{'Hist' if routes_gaps else ''}GradientBoosting", classes > 0
                )
    return recipe
