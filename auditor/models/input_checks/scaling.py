"""Signs that numbers are scaled otherwise than in training, where the graph holds no scaler to show it."""

from collections.abc import Sequence

import numpy as np

from auditor.models.input_checks.graph_ranges import has_scaler, unlike_scaler
from auditor.models.input_checks.perturbations import MIN_Z, LabelledSample, answer_matrix, standardiser
from auditor.models.model import Model
from auditor.models.sources.encoders import Matrix

LARGE = 5
"""The root mean square from which a column cannot have been standardised."""
MAX_JUDGED_ROWS = 4000
LOPSIDED = 0.9
"""A model is lopsided when it gives one class to more than this share of rows."""
MIN_SPREAD = 0.1
"""The standard deviation of a probability that responds to its inputs."""

# A saturated model leaves its second class less than this in the median row.
SATURATED = 1e-12
SATURATED_IF_LOPSIDED = 0.01

# Trees, nearest neighbours and naive Bayes are rightly certain of most rows, whatever their scale.
_ALWAYS_CERTAIN = ("TreeEnsemble", "TopK", "ReduceLogSumExp")


def expects_small_numbers(model: Model) -> bool:
    """Tell whether the model is a linear one or a network, with no scaler of its own."""
    if model.graph is None or has_scaler(model.graph):
        return False
    operators = model.graph.operators(model.decoder.scores or model.decoder.label or "")
    return not any(name.startswith(_ALWAYS_CERTAIN) for name in operators)


def thrives_unscaled(model: Model, matrix: Matrix) -> bool:
    """Tell whether such a model gets large numbers, and still has a lower log loss than the classes' shares.

    It was then trained on large numbers, as they would otherwise ruin its probabilities.
    """
    examples = model.training or model.holdout
    if not (examples and expects_small_numbers(model) and _large_columns(matrix, range(matrix.shape[1]))):
        return False
    probabilities = model.bare.answer(examples.rows[:MAX_JUDGED_ROWS]).probabilities
    if probabilities is None or examples.labels is None:
        return False
    labels = examples.labels[:MAX_JUDGED_ROWS].astype(np.int64)
    rows = np.flatnonzero(labels >= 0)
    shares = np.bincount(labels[rows]) / len(rows)
    return bool(np.log(probabilities[rows, labels[rows]].clip(1e-6) / shares[labels[rows]]).mean() > 0)


def unsuitable_scaling(model: Model, matrix: Matrix, sample: LabelledSample | None) -> str | None:
    """Name the features whose `center` and `scale` do not suit them, unless the labels bear those out."""
    columns = model.predictor.encoder.columns
    numeric = [at for at, column in enumerate(columns) if column.numeric]
    scaled = [at for at in numeric if (columns[at].center, columns[at].scale) != (0, 1)]
    if not scaled:
        return None
    center, scale = np.array([(columns[at].center, columns[at].scale) for at in scaled]).T
    odd = [scaled[at] for at in unlike_scaler(matrix[:, scaled] * scale + center, center, scale)]
    if expects_small_numbers(model):
        odd += [at for at in _large_columns(matrix, numeric) if at not in scaled]
    if not odd or (sample and sample.gains(standardiser(matrix, odd))[0].z < -MIN_Z):
        return None
    names = ", ".join(f"'{columns[at].feature}'" for at in odd[:5])
    return f"`center` and `scale` do not suit the values of {names}"


def saturation(model: Model, matrix: Matrix) -> str | None:
    """Say so if the model is certain of nearly every row, but responds to the same rows standardised."""
    numeric = [at for at, column in enumerate(model.predictor.encoder.columns) if column.numeric]
    if model.bare.api.output != "probabilities" or not _large_columns(matrix, numeric):
        return None
    now, standardised = (
        np.asarray(answer_matrix(model, each).probabilities)
        for each in (matrix, standardiser(matrix, numeric)(matrix))
    )
    responds = standardised.std(axis=0).max() > MIN_SPREAD and not _is_lopsided(standardised)
    runner_up = np.median(np.sort(now, axis=1)[:, -2])
    if responds and runner_up < (SATURATED_IF_LOPSIDED if _is_lopsided(now) else SATURATED):
        return "the model is certain of nearly every answer, as if it expected scaled numbers"
    return None


def _large_columns(matrix: Matrix, among: Sequence[int]) -> list[int]:
    sizes = np.sqrt(np.mean(np.nan_to_num(matrix[:, list(among)]) ** 2, axis=0))
    return [at for at, size in zip(among, sizes, strict=True) if size > LARGE]


def _is_lopsided(probabilities: Matrix) -> bool:
    return bool(np.bincount(probabilities.argmax(axis=1)).max() > LOPSIDED * len(probabilities))
