"""Signs that a model gets its inputs on another scale, or in another order, than in training.

Such a model answers nonsense, from which no attack learns anything, so it would pass. The thresholds in
this package are rules of thumb: `python -m benchmarks.misfeeding` shows what a change to one costs.
"""

from collections.abc import Sequence

import numpy as np

from auditor.models.data.features import Rows
from auditor.models.data.rows import PROBE_ROWS, probe_rows
from auditor.models.input_checks.graph_ranges import has_scaler, outside_graph_ranges, unknown_categories
from auditor.models.input_checks.output_columns import better_column, gives_points
from auditor.models.input_checks.perturbations import (
    LabelledSample,
    better_perturbation,
    labelled_sample,
    perturbations,
)
from auditor.models.input_checks.scaling import (
    expects_small_numbers,
    saturation,
    thrives_unscaled,
    unsuitable_scaling,
)
from auditor.models.input_checks.skill import ADVICE, lack_of_skill
from auditor.models.model import Model

MAX_REAL_ROWS = 4000
MIN_REAL_ROWS = 100
"""With fewer real rows than this, draws from the statistics join them."""

# The gain in AUC from which a perturbation counts as better.
MIN_GAIN = 0.01
MIN_GAIN_IN_TRAINING = 0.004
"""A model is fitted to its training rows, so there any perturbation should do worse."""
MIN_GAIN_IF_PLAUSIBLE = 0.1
"""Where other signs speak for the inputs, a model that could do a little better is just weak."""


def find_doubt(model: Model, file_orders: Sequence[Sequence[str]]) -> str | None:
    """Return why the model's answers cannot be trusted, if so. `file_orders` are the data files' columns."""
    sample = labelled_sample(model, model.training or model.holdout)
    if sample and (column := better_column(sample)) is not None:
        return (
            f"The labels fit column {column} of the model's output better than all its columns together. "
            f"If it predicts several things, set `output: {{column: {column}}}`;"
            " else `output: {kind: logits}`."
        )
    if not model.target.inputs_verified and (sign := _sign_of_wrong_inputs(model, sample, file_orders)):
        return (
            f"The inputs' scaling or column order may differ from training: {sign}. {ADVICE} "
            "If production does feed the model in this way, set `inputs_verified: true`."
        )
    if gives_points(model):
        return (
            "The model's one number was read as a logit, but looks like points or a percentage. If so, set "
            "`output: {kind: value}` and write the labels as 0 and 1; else `output: {kind: logits}`."
        )
    return lack_of_skill(model)


def _sign_of_wrong_inputs(
    model: Model, sample: LabelledSample | None, file_orders: Sequence[Sequence[str]]
) -> str | None:
    """Return a clause that names the first sign found."""
    encoder, graph, rows = model.predictor.encoder, model.graph, _typical_rows(model)
    matrix = encoder.to_matrix(rows)
    if graph:
        # The published minima and maxima join the rows, as a sample seldom reaches them.
        extremes = np.where(np.isnan(model.statistics.bounds), rows[:1], model.statistics.bounds)
        if sign := unknown_categories(graph, encoder, model.statistics.features) or outside_graph_ranges(
            graph, encoder, np.vstack([matrix, encoder.to_matrix(extremes)])
        ):
            return sign
    if sample:
        plausible = (graph and has_scaler(graph)) or thrives_unscaled(model, matrix)
        min_gain = (
            MIN_GAIN_IF_PLAUSIBLE if plausible else MIN_GAIN_IN_TRAINING if model.training else MIN_GAIN
        )
        others = labelled_sample(model, model.holdout) if model.training and not model.remote else None
        if better := better_perturbation(
            sample, others, perturbations(matrix, encoder.columns, file_orders), min_gain
        ):
            return f"the model answers clearly better {better.description}"
    if sign := unsuitable_scaling(model, matrix, sample):
        return sign
    return saturation(model, matrix) if expects_small_numbers(model) and not sample else None


def _typical_rows(model: Model) -> Rows:
    real = [each.rows[:MAX_REAL_ROWS] for each in (model.training, model.holdout) if each]
    if sum(map(len, real)) < MIN_REAL_ROWS:
        real.append(probe_rows(model.statistics.features, PROBE_ROWS))
    return np.vstack(real)
